// Where each card's memory went.

const ROW_COLOURS = {
  arrays: "var(--line-1)",
  blocks: "var(--line-2)",
  cache: "color-mix(in srgb, var(--line-1) 40%, var(--panel))",
  library: "var(--line-4)",
  context: "var(--line-3)",
  kernels: "var(--line-5)",
  streams: "var(--line-6)",
  graphs: "var(--line-7)",
  limits: "var(--line-8)",
  others: "var(--muted)",
  free: "var(--rule)",
};

function cardSection(card, lines) {
  const colour = (row) => ROW_COLOURS[row.kind] ?? OTHER_COLOUR;
  const parts = card.rows.filter((row) => row.bytes > 0);
  const known = sum(parts.map((row) => row.bytes));
  const whole = Math.max(known, card.totalBytes);
  const part = (row) => {
    const style = { width: `${(100 * row.bytes) / whole}%`, background: colour(row) };
    return html("i", { style, ...withTip(() => `${row.name} ${size(row.bytes)}, ${percent(row.bytes, whole)}`) });
  };
  const entry = (row) => {
    const label = [html("span.clipped", {}, swatch(colour(row)), row.name), html("span.figure", {}, size(row.bytes))];
    if (row.lines.length === 0) return html("div.entry", {}, label);
    return html("details", {}, html("summary.entry", {}, label), lines.holdings(row.lines));
  };
  const earlier =
    card.earlierAtSeconds != null &&
    `Measured ${duration(card.earlierAtSeconds)} after the first use of CUDA; the program went on after that. `;
  return panel(
    `card-${card.index}`,
    `Where GPU ${card.index}'s memory went`,
    note([card.name, card.totalBytes && size(card.totalBytes)].filter(Boolean).join(", ")),
    html("div.card", { "aria-hidden": true }, parts.map(part)),
    html("div.entries", {}, card.rows.map(entry)),
    card.asleepBytes > 0 &&
      note(`Besides, ${size(card.asleepBytes)} of arrays are asleep, off the card. The lines still count them as live.`),
    (earlier || card.caveat) && note(earlier, card.caveat),
  );
}
