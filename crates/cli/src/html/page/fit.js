// What `gpuleak fit` found: need against batch size, with the limit.

class FitChart extends Chart {
  constructor(fit) {
    super("What a step needs at each batch size");
    Object.assign(this, { fit, parts: fit.batch ?? 100 });
  }

  section() {
    const help = "The pool's holes take more room besides, so the largest batch that fits lies a little under the limit.";
    return panel("fit", "What a step needs at each batch size", null, this.plot, note(help), this.readout);
  }

  batch(share) {
    const batch = number(Math.round(share * this.parts));
    return this.fit.batch ? `batch ${batch}` : `${batch}% of the batch`;
  }

  picture(width) {
    const { curve, limitBytes, fitsShare, fits } = this.fit;
    const [end, mostBytes] = curve.at(-1);
    const axis = this.scale(width, end, 1.04 * Math.max(mostBytes, limitBytes));
    const { x, y } = this;
    const middles = curve.slice(1).map(([share], at) => (share + curve[at][0]) / 2);
    this.xs = [0, ...middles, end].map(x);
    const mark = (share, text, kind) => [
      this.flag(share, `${this.batch(share)}${text}`, kind),
      svg("circle", { class: "dot", cx: x(share), cy: y(curve.find(([it]) => it === share)[1]), r: 4 }),
    ];
    const tick = (parts) => this.tick(parts / this.parts, `${number(parts)}${this.fit.batch ? "" : "%"}`);
    return [
      svg("rect", { class: "room", x: x(0), y: y(limitBytes), width: x(fitsShare) - x(0), height: y(0) - y(limitBytes) }),
      axis,
      wholeTicks(end * this.parts, width).map(tick),
      this.rule(limitBytes, "limit"),
      svg("text", { class: "allowed", x: x(0) + 6, y: y(limitBytes) - 5 }, `${size(limitBytes)} allowed`),
      svg("polyline", { class: "need", points: curve.map(([share, bytes]) => `${x(share)},${y(bytes)}`).join(" ") }),
      fitsShare > 0 && fitsShare !== 1 && mark(fitsShare, " fits", "fitting"),
      mark(1, ", as run", fits ? "fitting" : "error"),
    ];
  }

  rows(at) {
    const [share, bytes] = this.fit.curve[at];
    return [`At ${this.batch(share)}, a step needs ${size(bytes)}`];
  }
}
