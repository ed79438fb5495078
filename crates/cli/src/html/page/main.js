// Puts the page together.

const report = JSON.parse(byId("data").textContent);

/** The parts that show each verdict's cause. They come first. */
const FIRST_PARTS = {
  "oom-too-big-request": ["errors"],
  "oom-retained": ["use"],
  "oom-neighbour": ["cards"],
  "oom-pool-reserved": ["cards"],
  "oom-fragmentation": ["errors"],
  "oom-working-set": ["step", "makeup", "errors"],
};

/** The charts of one device's memory of one kind. */
function spaceSections(process, space) {
  const { detail } = process;
  const lines = new Lines(detail, space);
  const parts = {
    fit: detail.fit?.curve.length > 0 && new FitChart(detail.fit).section(),
    timeline: space && new Timeline(process, space, lines).section(),
    holders: holdersSection(detail.findings, lines),
    errors: errorsSection(detail, lines),
    step: space?.step && new StepChart(space.step, lines).section(),
    makeup: space?.makeup && makeupSection(space.makeup),
    use: space?.use && useSection(space.use, lines),
    cards: detail.cards.map((card) => cardSection(card, lines)),
    flame: space && new Flame(process, space, lines).section(),
    sites: space && new SiteTable(space.sites, lines).section(),
  };
  const first = detail.fit ? ["fit", "step", "makeup"] : (FIRST_PARTS[process.verdict] ?? []);
  return [...new Set([...first, ...Object.keys(parts)])].map((name) => parts[name]);
}

function showProcess(process) {
  const { detail } = process;
  hideTip();
  document.title = `gpuleak: ${report.job ? `${process.title}: ` : ""}${process.headline}`;
  put(byId("command"), detail?.command);
  const about = detail && `Process ${detail.pid} on ${detail.host} ${detail.ending}. `;
  put(byId("about"), about, `Made by gpuleak ${report.version}.`);
  if (!detail) return put(byId("process"), briefSection(process));
  const picked = state.oneOf("memory", [...detail.spaces.keys()]);
  const charts = html("div", {}, spaceSections(process, detail.spaces[picked]));
  const showSpace = (index) => {
    state.set({ ...OF_A_SPACE, memory: index });
    put(charts, spaceSections(process, detail.spaces[index]));
  };
  const spaces = detail.spaces.map((space) => `${space.where}, peak ${size(space.peakBytes)}`);
  put(
    byId("process"),
    verdictSection(process, new Lines(detail), report.job ? "h2" : "h1"),
    spaces.length > 1 && html("p", {}, "Show what is ", picker("Memory", spaces, picked, showSpace)),
    detail.omittedSpaces > 0 && note(`Left out: ${detail.omittedSpaces} more devices or kinds of memory.`),
    charts,
  );
}

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
const theme = () => state.oneOf("theme", ["dark", "light"], prefersDark.matches ? "dark" : "light");

function showTheme() {
  document.documentElement.dataset.theme = theme();
  put(byId("theme"), theme() === "dark" ? "Light" : "Dark");
}

function showPage() {
  showTheme();
  if (!report.job) return showProcess(report.processes[0]);
  put(byId("job"), jobSection(report.job), rankPicker(report.job, report.processes, showProcess));
}

prefersDark.addEventListener("change", showTheme);
byId("theme").addEventListener("click", () => {
  state.set({ theme: theme() === "dark" ? "light" : "dark" });
  showTheme();
});

addEventListener("keydown", (event) => {
  if (event.key === "Escape") hideTip();
  if (event.key !== "/" || event.target.matches("input")) return;
  event.preventDefault();
  document.querySelector("input[type=search]")?.focus();
});

addEventListener("hashchange", showPage);
showPage();
