// Memory over time, stacked by line, with marks and out-of-memory errors.

const PLOT = { height: 290, left: 62, right: 10, top: 26, bottom: 24 };
/** A shorter run is mostly start-up, so it is drawn against its allocations. */
const LONG_RUN_SECONDS = 120;
const MEANINGS = {
  least:
    "A band is the least that its line held in each stretch, so the stack is a lower bound and spikes do not show.",
  most: "A band is the most that its line's stacks held in each stretch. Those need not coincide, so the stack is an upper bound and can pass the peak.",
};

/** About `wanted` round values from 0 to `end`, in multiples of `unit`. */
function ticks(end, unit, wanted) {
  const magnitude = unit * 10 ** Math.floor(Math.log10(end / unit / wanted));
  const step = magnitude * [1, 2, 5, 10].find((factor) => end / (factor * magnitude) <= wanted * 1.3);
  return Array.from({ length: Math.floor(end / step) + 1 }, (_, index) => index * step);
}

/** Path points that hold each value across its bucket. */
const steps = (values, xs, y) => values.flatMap((value, at) => [`${xs[at]},${y(value)}`, `${xs[at + 1]},${y(value)}`]);

class Timeline {
  constructor(detail, space, lines) {
    Object.assign(this, { detail, space, lines, cursor: detail.axis.clock.length - 2 });
    // The floors of a program that keeps next to nothing would make an empty chart.
    const keptBytes = sum(space.timeline.bands.map((band) => Math.max(...band.bytes.least)));
    const isLeaking = detail.findings.some((finding) => finding.kind.endsWith("leak"));
    this.figure = isLeaking || keptBytes * 10 >= space.peakBytes ? "least" : "most";
    this.axis = detail.axis.seconds.at(-1) >= LONG_RUN_SECONDS ? "seconds" : "clock";
    // Steady bands lie at the bottom, so that those which change do not bend them.
    const change = ({ bytes }) => Math.max(...bytes.least) - bytes.least[bytes.least.length >> 2];
    this.bands = space.timeline.bands.toSorted((a, b) => change(a) - change(b));
    const errors = detail.errors.filter((error) => error.memory === space.memory && error.device === space.device);
    this.events = [...errors.map((error) => ({ ...error, name: "out of memory", isError: true })), ...detail.marks];
    this.readout = html("div.unseen", { "aria-live": "polite" });
    this.legend = html("ul.legend");
    this.note = note();
    this.plot = html("div.plot", {
      tabindex: 0,
      role: "application",
      "aria-label": "Memory over time. The left and right arrows read it out.",
      onpointermove: (event) =>
        this.point(
          this.xs.findLastIndex((x) => x <= event.offsetX),
          event.clientY,
        ),
      onkeydown: (event) => this.press(event),
      onpointerleave: () => this.leave(),
      onblur: () => this.leave(),
    });
    new ResizeObserver(() => this.draw()).observe(this.plot);
  }

  section() {
    const set = (name) => (value) => Object.assign(this, { [name]: value }).draw();
    const controls = [
      choice("Figure", { least: "Least held", most: "Most held" }, this.figure, set("figure")),
      choice("Axis", { seconds: "Time", clock: "Allocations" }, this.axis, set("axis")),
    ];
    const content = html("div.timeline", {}, this.plot, this.legend);
    return panel("timeline", `Memory ${this.space.where} over time`, controls, content, this.note, this.readout);
  }

  label(band) {
    if (band.line != null) return this.lines.labelled(band.line);
    return html("span.clipped", {}, swatch(OTHER_COLOUR), count(band.otherLines, "other line"));
  }

  draw() {
    const width = this.plot.clientWidth;
    if (!width) return;
    const { peakBytes, totalBytes, timeline } = this.space;
    const edges = this.detail.axis[this.axis];
    const end = edges.at(-1) || 0.001;
    let floor = edges.slice(1).map(() => 0);
    const layers = this.bands.map((band) => {
      const below = floor;
      floor = below.map((bytes, at) => bytes + band.bytes[this.figure][at]);
      return { band, below, above: floor };
    });
    // A limit or a pool that is far above what is in use would flatten the bands.
    const inUse = Math.max(1024, peakBytes, ...floor);
    const pools = timeline.pools?.most;
    const [poolBytes, isNear] = [Math.max(0, ...(pools ?? [])), (bytes) => bytes > 0 && bytes <= 2 * inUse];
    const top = 1.04 * Math.max(inUse, ...[poolBytes, totalBytes].filter(isNear));
    const [right, base] = [width - PLOT.right, PLOT.height - PLOT.bottom];
    const x = (value) => PLOT.left + (Math.min(value, end) / end) * (right - PLOT.left);
    const y = (bytes) => base - (bytes / top) * (base - PLOT.top);
    const xs = (this.xs = edges.map(x));

    const area = ({ band, below, above }) => {
      const outline = [...steps(above, xs, y), ...steps(below, xs, y).reverse()];
      return svg("polygon", {
        class: "band",
        points: outline.join(" "),
        style: { fill: this.lines.colour(band.line) },
      });
    };
    const rule = (bytes, kind) => svg("line", { class: kind, x1: PLOT.left, x2: right, y1: y(bytes), y2: y(bytes) });
    const byteTick = (bytes) => [
      rule(bytes, "grid"),
      svg("text", { x: PLOT.left - 8, y: y(bytes) + 4, "text-anchor": "end" }, bytes ? size(bytes) : "0"),
    ];
    const unit = this.axis === "seconds" ? timeUnit(end) : [1];
    const timeTick = (value) => {
      const text = this.axis === "seconds" ? duration(value, unit) : number(value);
      return svg("text", { x: x(value), y: base + 17, "text-anchor": x(value) > right - 25 ? "end" : "middle" }, text);
    };
    this.cursorLine = svg("line", { class: "cursor", y1: PLOT.top, y2: base, visibility: "hidden" });
    const picture = svg(
      "svg",
      { width, height: PLOT.height, "aria-hidden": true },
      ticks(top, 1024 ** Math.floor(Math.log2(top / 2) / 10), 5).map(byteTick),
      ticks(end, unit[0], width / 130)
        .filter((value) => this.axis === "seconds" || value % 1 === 0)
        .map(timeTick),
      layers.map(area),
      isNear(poolBytes) && svg("polyline", { class: "pools", points: steps(pools, xs, y).join(" ") }),
      peakBytes > 0 && rule(peakBytes, "peak"),
      isNear(totalBytes) && rule(totalBytes, "limit"),
      this.flags(x, right, base),
      this.cursorLine,
    );
    put(this.plot, picture);
    this.explain([
      ["limit", "the card", totalBytes, isNear(totalBytes)],
      ["pools", "held by pools, up to", poolBytes, isNear(poolBytes)],
      ["peak", "peak", peakBytes, true],
    ]);
  }

  /** A line for each event, and a name for those that have room for one. */
  flags(x, right, base) {
    const taken = [];
    return this.events.map((event) => {
      const [at, name] = [x(event[this.axis]), event.name.length > 24 ? `${event.name.slice(0, 23)}…` : event.name];
      const width = name.length * 6.5 + 10;
      const left = at + width > right ? at - width : at;
      const fits = taken.every(([from, to]) => left + width < from || left > to);
      if (fits) taken.push([left, left + width]);
      const anchor = left < at ? { x: at - 5, "text-anchor": "end" } : { x: at + 5 };
      const line = svg("line", { x1: at, x2: at, y1: fits ? 4 : PLOT.top, y2: base });
      return svg(
        "g",
        { class: event.isError ? "error" : "mark" },
        line,
        fits && svg("text", { ...anchor, y: 14 }, name),
      );
    });
  }

  explain(rules) {
    const ruleRow = ([kind, name, bytes, isDrawn]) =>
      bytes > 0 && isDrawn && html("li.rule", {}, html(`i.${kind}`), `${name} ${size(bytes)}`);
    const bandRow = (band) =>
      html("li", {}, this.label(band), html("span.figure", {}, size(Math.max(...band.bytes[this.figure]))));
    const visible = this.bands.filter((band) => band.bytes[this.figure].some(Boolean)).reverse();
    put(this.legend, visible.map(bandRow), html("li.rules", {}, html("ul", {}, rules.map(ruleRow))));
    const { marks, markCount } = this.detail;
    const offChart = rules.filter(([kind, , bytes, isDrawn]) => kind === "pools" && bytes > 0 && !isDrawn);
    put(
      this.note,
      MEANINGS[this.figure],
      " The list gives each band's height at its tallest.",
      offChart.map(([, , bytes]) => ` Pools held up to ${size(bytes)}, which is off the chart.`),
      markCount > marks.length && ` Of ${number(markCount)} marks, the first and last few were kept.`,
    );
  }

  press(event) {
    const target = { ArrowLeft: this.cursor - 1, ArrowRight: this.cursor + 1, Home: 0, End: Infinity }[event.key];
    if (target === undefined) return;
    event.preventDefault();
    const rows = this.point(target, this.plot.getBoundingClientRect().top);
    put(
      this.readout,
      rows.map((row) => `${row.textContent}. `),
    );
  }

  /** Shows one bucket's figures, and returns their rows. */
  point(bucket, clientY) {
    const at = (this.cursor = Math.max(0, Math.min(bucket, this.xs.length - 2)));
    const { clock, seconds } = this.detail.axis;
    const middle = (this.xs[at] + this.xs[at + 1]) / 2;
    fill(this.cursorLine, { x1: middle, x2: middle, visibility: "visible" }, []);
    const range = ({ least, most }) => [...new Set([size(least[at]), size(most[at])])].join(" to ");
    const held = this.bands.filter((band) => band.bytes.most[at] > 0).reverse();
    const events = this.events.filter((event) => event.clock >= clock[at] && event.clock < clock[at + 1]);
    const rows = [
      html("li", {}, html("b", {}, `After ${duration(seconds[at])}, ${count(clock[at], "allocation")}`)),
      ...events.map((event) => html("li", {}, event.isError ? event.name : `mark: ${event.name}`)),
      ...held.map((band) => html("li", {}, this.label(band), " ", html("span.figure", {}, range(band.bytes)))),
    ];
    showTip(this.plot.getBoundingClientRect().left + middle, clientY, html("ul.rows", {}, rows));
    return rows;
  }

  leave() {
    this.cursorLine?.setAttribute("visibility", "hidden");
    hideTip();
  }
}
