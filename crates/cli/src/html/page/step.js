// One step's memory from event to event, stacked by purpose, with its peak marked.

class StepChart extends Chart {
  constructor(step, lines) {
    super("One step's memory");
    const points = step.points.map(([event, line, change, levels]) => ({ event, line, change, levels }));
    points.forEach((point) => (point.bytes = sum(point.levels)));
    const peak = points.reduce((highest, point) => (point.bytes > highest.bytes ? point : highest));
    const bands = step.purposes.map((name, index) => ({ name, index, colour: purposeColour(name) }));
    const isSeen = (band) => points.some((point) => point.levels[band.index] > 0);
    Object.assign(this, { step, lines, points, peak, bands: bands.filter(isSeen) });
  }

  section() {
    const { events, repeats, hasFailed } = this.step;
    const entry = (band) => html("li", {}, keyEntry({ ...band, bytes: this.peak.levels[band.index] }));
    const legend = html(
      "ul.legend",
      {},
      html("li", {}, html("b", {}, "At the peak"), html("b.figure", {}, size(this.peak.bytes))),
      this.bands.toReversed().map(entry),
      html("li.rules", {}, html("div.holding", {}, "Reached at", this.lines.labelled(this.peak.line))),
    );
    const title = hasFailed ? "Up to the error" : repeats ? "One step" : "The last events";
    const help = [
      `${count(events, "allocation or free", "allocations and frees")}, in order. `,
      repeats && !hasFailed && "Of the last rounds of the program's loop, this one has the highest peak. ",
      events > this.points.length && "Each stretch is drawn at its highest.",
    ];
    return panel("step", title, null, html("div.timeline", {}, this.plot, legend), note(help), this.readout);
  }

  picture(width) {
    const { points, peak, step } = this;
    const [last, end] = [points.at(-1), step.events * (step.hasFailed ? 1.04 : 1)];
    const askedBytes = last.bytes + (step.requestBytes ?? 0);
    const axis = this.scale(width, end, 1.04 * Math.max(1024, peak.bytes, Math.min(askedBytes, 3 * peak.bytes)));
    const { x, y } = this;
    const xs = (this.xs = [0, ...points.slice(1).map((point) => point.event), step.events].map(x));
    const height = (bands) => points.map((point) => sum(point.levels.slice(0, bands)));
    const area = ({ index, colour }) => {
      const outline = [...steps(height(index + 1), xs, y), ...steps(height(index), xs, y).reverse()];
      return svg("polygon", { class: "band", points: outline.join(" "), style: { fill: colour } });
    };
    const request = step.requestBytes > 0 && [
      svg("rect", {
        class: "request",
        x: xs.at(-1),
        y: y(askedBytes),
        width: this.right - xs.at(-1),
        height: y(last.bytes) - y(askedBytes),
      }),
      this.flag(step.events, `asked for ${size(step.requestBytes)}`, "error"),
    ];
    return [
      axis,
      wholeTicks(step.events, width).map((value) => this.tick(value, number(value))),
      this.bands.map(area),
      request,
      this.flag(peak.event, `peak ${size(peak.bytes)}`, "summit"),
      svg("circle", { class: "dot", cx: x(peak.event), cy: y(peak.bytes), r: 4 }),
    ];
  }

  rows(at) {
    const { event, line, change, levels, bytes } = this.points[at];
    return [
      html("b", {}, `Event ${number(event + 1)}: ${size(bytes)} in use`),
      [`${change < 0 ? "Freed" : "Allocated"} ${size(Math.abs(change))} of`, this.lines.labelled(line)],
      ...this.bands.toReversed().map((band) => keyEntry({ ...band, bytes: levels[band.index] })),
    ];
  }
}
