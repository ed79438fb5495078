// What the memory is: by purpose, module and shape, used against idle, and by holder.

const PURPOSE_COLOURS = {
  weights: 1,
  "optimizer state": 3,
  gradients: 4,
  activations: 5,
  "saved for backward": 2,
  "key-value cache": 6,
  loss: 7,
  "optimizer's temporaries": 6,
  "a computation's temporaries": 6,
  workspaces: 8,
};

const purposeColour = (name) => (name in PURPOSE_COLOURS ? `var(--line-${PURPOSE_COLOURS[name]})` : OTHER_COLOUR);

function makeupSection({ moment, purposes, modules, shapes }) {
  const list = (title, rows) => html("div", {}, html("h3", {}, title), barList(rows));
  return panel(
    "makeup",
    `What the memory is ${moment}`,
    null,
    keyedBar(purposes.map((it) => ({ ...it, colour: purposeColour(it.name) }))),
    html("div.pair", {}, list("By module", modules), list("By shape", shapes)),
  );
}

function useSection(use, lines) {
  const parts = [
    { name: "used", bytes: use.usedBytes, colour: "var(--line-1)" },
    { name: "idle", bytes: use.idleBytes, colour: "var(--line-0)" },
    { name: "uses not seen", bytes: use.unknownBytes, colour: OTHER_COLOUR },
  ];
  return panel(
    "use",
    `Used and idle memory ${use.moment}`,
    use.missingBytes > 0 && note(`${size(use.missingBytes)} were missing`),
    keyedBar(parts),
    use.lines.length > 0 && [html("h3", {}, "What is idle"), lines.holdings(use.lines)],
    note("Memory is idle if it is still held, but the program's recent work has left it alone."),
  );
}

function holdersSection(findings, lines) {
  const leaks = findings.filter((finding) => finding.role === "kept" && finding.holders.length > 0);
  const row = (finding, { path, bytes, blocks, gainedBlocks }) => {
    const growth = gainedBlocks > 0 ? `, ${number(gainedBlocks)} more than at the look before` : ", not growing";
    const aside = `${count(blocks, "block")}${gainedBlocks == null ? "" : growth}`;
    return { name: path, bytes, aside, colour: gainedBlocks === 0 ? OTHER_COLOUR : lines.colour(finding.line) };
  };
  const list = (it) => html("div", {}, html("h3", {}, lines.labelled(it.line)), barList(it.holders.map((holder) => row(it, holder))));
  const help = note("As they were when holders were last looked for, which may be before the end.");
  return leaks.length > 0 && panel("holders", "Growth by holder", null, html("div.pair", {}, leaks.map(list)), help);
}
