// A job: each finding once, the ranks that stand out, and the picker.

function jobSection(job) {
  const verdicts = job.verdicts.map(({ verdict, who }, index) => [
    index > 0 && "; ",
    html(`span.${tone(verdict)}`, {}, verdictName(verdict)),
    ` in ${who}`,
  ]);
  const card = (finding) => {
    const [least, most] = [size(finding.leastBytes), size(finding.bytes)];
    return findingCard(finding, finding.place, least !== most && note(`${least} to ${most} in each.`));
  };
  const processes = count(job.processCount, "process", "processes");
  return html(
    "section",
    { "aria-label": "Job" },
    html("h1.headline", {}, verdicts),
    html("p.lead", {}, `Job ${job.name}: ${processes} on ${count(job.hostCount, "host")}.`),
    findingList(job.findings.map(card), job.omittedFindings),
    html("p.call-out.lines", {}, job.callOuts.map((text) => text.slice(2)).join("\n")),
  );
}

/** A list for the keyboard, and for the pointer a bar for each process. Unless the address names one, the first of
 * `processes` is shown. */
function rankPicker(job, processes, show) {
  const sorted = processes.toSorted((a, b) => (a.rank ?? 2 ** 32) - (b.rank ?? 2 ** 32) || a.pid - b.pid);
  const describe = (process) =>
    `${process.title}: ${verdictName(process.verdict)}, peak ${size(process.peakBytes)}${process.detail ? "" : " (in brief)"}`;
  const highest = Math.max(1, ...sorted.map((process) => process.peakBytes));
  const mark = (picked) => {
    list.selectedIndex = picked;
    bars.forEach((bar, index) => bar.classList.toggle("picked", index === picked));
  };
  // Several runs of one job may have the same rank.
  const seen = new Map();
  const names = sorted.map(({ title }) => {
    seen.set(title, (seen.get(title) ?? 0) + 1);
    return `${title.replace(" ", "-")}${seen.get(title) > 1 ? `.${seen.get(title)}` : ""}`;
  });
  const first = names.indexOf(state.oneOf("show", names, names[sorted.indexOf(processes[0])]));
  const pick = (index) => {
    state.set({ ...OF_A_PROCESS, show: names[index] });
    mark(index);
    show(sorted[index]);
  };
  const list = picker("Rank", sorted.map(describe), first, pick);
  const bars = sorted.map((process, index) =>
    html(
      `div.${tone(process.verdict)}`,
      { onclick: () => pick(index), ...withTip(() => describe(process)) },
      html("i", { style: { height: percent(process.peakBytes, highest) } }),
      sorted.length <= 32 && html("small", {}, `${process.rank ?? "·"}`),
    ),
  );
  mark(first);
  show(sorted[first]);
  const omitted = job.processCount - sorted.length;
  return panel(
    "ranks",
    "Ranks",
    list,
    html(sorted.length > 128 ? "div.ranks.many" : "div.ranks", { "aria-hidden": true }, bars),
    note(
      "A bar's height is the peak, and its colour the verdict. All below is about the one that is picked.",
      omitted > 0 && ` ${count(omitted, "more process", "more processes")} not listed.`,
    ),
  );
}

function briefSection(process) {
  const command = process.rank == null ? "RECORDING" : `--rank ${process.rank}`;
  const how = html("code", {}, `gpuleak report ${command} --html FILE`);
  const why = html(
    "p.call-out",
    {},
    "To stay small, this file has charts for only some processes. For this one, run ",
    how,
  );
  return html("section", { id: "verdict" }, headline(process, "h2"), why);
}
