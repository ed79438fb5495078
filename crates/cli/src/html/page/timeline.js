// Memory over time, stacked by line, with marks and out-of-memory errors.

/** A shorter run is mostly start-up, so it is drawn against the calls that take memory, which include segments and streams. */
const LONG_RUN_SECONDS = 120;
/** A leak under this share of the peak is a sliver among the other bands. */
const SLIVER_SHARE = 0.15;
const MEANINGS = {
  least:
    "A band is the least that its line held in each stretch, so the stack is a lower bound and spikes do not show.",
  most: "A band is the most that its line's stacks held in each stretch. Those need not coincide, so the stack is an upper bound and can pass the peak.",
};

/** The edges between which a band's floor rose to its highest. */
function growthOf({ least, end }) {
  const floors = [...least, Math.max(end, least.at(-1))];
  const highest = Math.max(...floors);
  const to = floors.findIndex((bytes) => bytes >= highest);
  const lowest = Math.min(...floors.slice(Math.min(1, to), to + 1));
  return { from: Math.max(0, floors.slice(0, to).findLastIndex((bytes) => bytes <= lowest)), to, highest };
}

class Timeline extends Chart {
  constructor(process, space, lines) {
    super("Memory over time");
    const { detail } = process;
    Object.assign(this, { detail, space, lines, legend: html("ul.legend"), note: note() });
    // Steady bands lie at the bottom, so that those which change do not bend them.
    const change = ({ bytes }) => Math.max(...bytes.least) - bytes.least[bytes.least.length >> 2];
    this.leaking = space.timeline.bands.filter((band) => detail.findings[band.finding]?.role === "kept");
    [this.blamed] = this.leaking;
    const height = (band) => (band === this.blamed ? Infinity : change(band));
    this.bands = space.timeline.bands.toSorted((a, b) => height(a) - height(b));
    this.growth = this.blamed && growthOf(this.blamed.bytes);
    const usual = this.usualView(process.verdict);
    this.figure = state.oneOf("figure", ["least", "most"], usual.figure);
    this.axis = state.oneOf("axis", ["seconds", "clock"], usual.axis);
    this.alone = state.oneOf("alone", ["none", ...this.bands.keys()], usual.alone);
    const errors = detail.errors.filter((error) => error.memory === space.memory && error.device === space.device);
    this.events = [...errors.map((error) => ({ ...error, name: "out of memory", isError: true })), ...detail.marks];
  }

  /** The view in which the cause is largest. */
  usualView(verdict) {
    const { axis } = this.detail;
    const isLong = axis.seconds.at(-1) >= LONG_RUN_SECONDS;
    if (!this.blamed) {
      // The floors of a program that keeps next to nothing would make an empty chart.
      const keptBytes = sum(this.bands.map((band) => Math.max(...band.bytes.least)));
      const isSpike = verdict.startsWith("oom-") || keptBytes * 10 < this.space.peakBytes;
      return { figure: isSpike ? "most" : "least", axis: isLong ? "seconds" : "clock", alone: "none" };
    }
    const { from, to, highest } = this.growth;
    const [inTime, inClock] = [axis.seconds, axis.clock].map((edges) => (edges[to] - edges[from]) / edges.at(-1));
    const isSliver = highest < SLIVER_SHARE * this.space.peakBytes;
    return {
      figure: "least",
      axis: inTime * (isLong ? 2 : 0.5) > inClock ? "seconds" : "clock",
      alone: isSliver ? this.bands.indexOf(this.blamed) : "none",
    };
  }

  set(name, value) {
    state.set({ [name]: value });
    Object.assign(this, { [name]: value }).draw();
  }

  section() {
    const controls = [
      choice("Figure", { least: "Least held", most: "Most held" }, this.figure, (value) => this.set("figure", value)),
      choice("Axis", { seconds: "Time", clock: "Calls" }, this.axis, (value) => this.set("axis", value)),
    ];
    const content = html("div.timeline", {}, this.plot, this.legend);
    return panel("timeline", `Memory ${this.space.where} over time`, controls, content, this.note, this.readout);
  }

  /** A band's height at the start and at the end of each stretch. A leak's floor rises all the while. */
  heights(band) {
    const values = band.bytes[this.figure];
    const isRamp = this.figure === "least" && this.leaking.includes(band);
    return values.flatMap((bytes, at) => [bytes, isRamp ? Math.max(bytes, values[at + 1] ?? band.bytes.end) : bytes]);
  }

  picture(width) {
    const isAlone = this.alone !== "none";
    const { peakBytes, totalBytes, capBytes, timeline } = isAlone ? { peakBytes: 0, timeline: {} } : this.space;
    const limitBytes = capBytes ? this.space.limitBytes : totalBytes;
    // A cap counts only the pool, and the bands also have what lies outside it.
    const capName = () => (size(capBytes) === size(limitBytes) ? "the cap" : `the cap ${size(capBytes)}, plus other blocks:`);
    const edges = this.detail.axis[this.axis];
    const end = edges.at(-1) || 0.001;
    let floor = this.heights(this.bands[0]).map(() => 0);
    const layers = (isAlone ? [this.bands[this.alone]] : this.bands).map((band) => {
      const below = floor;
      floor = this.heights(band).map((bytes, at) => bytes + below[at]);
      return { band, below, above: floor };
    });
    // A limit or a pool that is far above what is in use would flatten the bands.
    const inUse = Math.max(1024, peakBytes, ...floor);
    const pools = timeline.pools?.most;
    const [poolBytes, isNear] = [Math.max(0, ...(pools ?? [])), (bytes) => bytes > 0 && bytes <= 2 * inUse];
    const axis = this.scale(width, end, 1.04 * Math.max(inUse, ...[poolBytes, limitBytes].filter(isNear)));
    const xs = (this.xs = edges.map(this.x));
    const outline = (heights) => heights.map((bytes, at) => `${xs[(at + 1) >> 1]},${this.y(bytes)}`);
    const area = ({ band, below, above }) =>
      svg("polygon", {
        class: band === this.blamed ? "band blamed" : "band",
        points: [...outline(above), ...outline(below).reverse()].join(" "),
        style: { fill: this.lines.colourOf(band) },
      });
    const unit = timeUnit(end);
    const times =
      this.axis === "seconds"
        ? ticks(end, unit[0], width / 130).map((value) => this.tick(value, duration(value, unit)))
        : wholeTicks(end, width).map((value) => this.tick(value, number(value)));
    this.explain([
      ["limit", capBytes ? capName() : "the card", limitBytes, isNear(limitBytes)],
      ["pools", "held by pools, up to", poolBytes, isNear(poolBytes)],
      ["peak", "peak", peakBytes, true],
    ]);
    const began = this.growth && edges[this.growth.from];
    return [
      axis,
      times,
      layers.map(area),
      isNear(poolBytes) && svg("polyline", { class: "pools", points: steps(pools, xs, this.y).join(" ") }),
      peakBytes > 0 && this.rule(peakBytes, "peak"),
      isNear(limitBytes) && this.rule(limitBytes, "limit"),
      this.events.map((event) => this.flag(event[this.axis], event.name, event.isError ? "error" : "mark")),
      began > end / 20 && this.flag(began, "the leak begins", "summit"),
    ];
  }

  explain(rules) {
    const ruleRow = ([kind, name, bytes, isDrawn]) =>
      bytes > 0 && isDrawn && html("li.rule", {}, html(`i.${kind}`), `${name} ${size(bytes)}`);
    const bandRow = (band) => {
      const index = this.bands.indexOf(band);
      const onclick = () => {
        this.set("alone", this.alone === index ? "none" : index);
        this.legend.querySelector(`[value="${index}"]`)?.focus();
      };
      const figure = html("span.figure", {}, size(Math.max(...this.heights(band))));
      const attributes = { type: "button", value: index, "aria-pressed": this.alone === index, onclick };
      return html("li", {}, html("button", attributes, this.lines.bandLabel(band), figure));
    };
    const visible = this.bands.filter((band) => band.finding === 0 || this.heights(band).some(Boolean)).reverse();
    this.legend.classList.toggle("alone", this.alone !== "none");
    put(this.legend, visible.map(bandRow), html("li.rules", {}, html("ul", {}, rules.map(ruleRow))));
    const { marks, markCount } = this.detail;
    const shared = this.blamed ? bystanders(this.detail.findings[this.blamed.finding]).map((it) => it.path) : [];
    const offChart = rules.filter(([kind, , bytes, isDrawn]) => kind === "pools" && bytes > 0 && !isDrawn);
    put(
      this.note,
      this.alone === "none" ? "Pick a line to see it alone. " : html("b", {}, "One line is shown alone. Pick it again to see all. "),
      MEANINGS[this.figure],
      " The list gives each band's height at its tallest.",
      shared.length > 0 && ` The leak's band includes ${shared.join(", ")}, which the same stacks fill.`,
      offChart.map(([, , bytes]) => ` Pools held up to ${size(bytes)}, which is off the chart.`),
      markCount > marks.length && ` Of ${number(markCount)} marks, the first and last few were kept.`,
    );
  }

  rows(at) {
    const { clock, seconds } = this.detail.axis;
    const range = ({ least, most }) => [...new Set([size(least[at]), size(most[at])])].join(" to ");
    const held = this.bands.filter((band) => band.bytes.most[at] > 0).reverse();
    const events = this.events.filter((event) => event.clock >= clock[at] && (event.clock < clock[at + 1] || at === clock.length - 2));
    return [
      html("b", {}, `After ${duration(seconds[at])}, ${count(clock[at], "call")} for memory`),
      ...events.map((event) => (event.isError ? event.name : `mark: ${event.name}`)),
      ...held.map((band) => [this.lines.bandLabel(band), " ", html("span.figure", {}, range(band.bytes))]),
    ];
  }
}
