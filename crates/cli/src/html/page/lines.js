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
    // Colour 0 is red, and is kept for the line that is blamed. Where a pool is in pieces, that is one which pins them.
    this.arePinsTheCause = detail.findings[0]?.kind === "oom-fragmentation";
    const problems = detail.findings.filter((it) => tone(it.kind) === "bad" || it.kind === "unfreed");
    const blamed = (this.arePinsTheCause ? detail.errors[0].pinnedBy : problems.slice(0, 1)).map((it) => it.line);
    const charted = space?.timeline.bands.map((band) => band.line).filter((line) => line != null) ?? [];
    const coloured = [...new Set([blamed[0], ...blamed, ...charted])].slice(0, COLOURS + 1);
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

  /** A line with its colour. Where there is little room, its source is cut, but never its position. */
  labelled(line) {
    const place = this.places[line] ?? { position: "(no line known)" };
    const title = `${place.position}   ${place.source ?? ""}`;
    const [position, , source] = quoted(place, brief(place.position));
    return html("span.line", { title }, html("span", {}, swatch(this.colour(line)), position), " ", source);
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
