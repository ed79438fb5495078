// A process's lines and stacks. A line has one colour in every chart.

const COLOURS = 8;
const OTHER_COLOUR = "var(--other)";

const quoted = (place, position = place.position) => [
  html("b.position", {}, position),
  " ",
  html("code", {}, place.source ?? (place.function ? `in ${place.function}` : "")),
];

const heldBy = (paths) => paths?.length > 0 && html("span.held", {}, "held by ", html("code", {}, paths.join(", ")));

class Lines {
  constructor(detail, space) {
    this.places = detail.lines;
    this.frames = detail.frames;
    // Colour 0 is red, and is kept for the line that is blamed.
    const blamed = detail.findings
      .slice(0, 1)
      .filter((first) => tone(first.kind) === "bad" || first.kind === "unfreed");
    const charted = space?.timeline.bands.map((band) => band.line).filter((line) => line != null) ?? [];
    const coloured = [...new Set([blamed[0]?.line, ...charted])].slice(0, COLOURS + 1);
    this.colours = new Map(coloured.map((line, index) => [this.places[line]?.position, `var(--line-${index})`]));
  }

  colourAt(position) {
    return this.colours.get(position);
  }

  colour(line) {
    return (line != null && this.colourAt(this.places[line].position)) || OTHER_COLOUR;
  }

  quoted(line) {
    return quoted(this.places[line]);
  }

  /** A line with its colour, on one row. */
  labelled(line) {
    const place = this.places[line] ?? { position: "(no line known)" };
    const title = `${place.position}   ${place.source ?? ""}`;
    return html("span.clipped", { title }, swatch(this.colour(line)), quoted(place, brief(place.position)));
  }

  holdings(holdings) {
    const row = ({ line, bytes, heldBy: paths }) =>
      html("li", {}, html("div.holding", {}, this.labelled(line), heldBy(paths)), html("span.figure", {}, size(bytes)));
    return html("ul.rows", {}, holdings.map(row));
  }

  stack(stack) {
    const frames = stack.map((index) => this.frames[index]);
    return html(
      "ol.stack",
      {},
      frames.map((frame) => html(frame.isOwn ? "li.own" : "li", {}, frame.text)),
    );
  }

  foldedStack(stack, title = "Stack") {
    return stack?.length > 0 && html("details", {}, html("summary", {}, title), this.stack(stack));
  }
}
