// Puts the page together.

const report = JSON.parse(byId("data").textContent);

/** The charts of one device's memory of one kind. */
function spaceSections(detail, space) {
  const lines = new Lines(detail, space);
  return [
    space && new Timeline(detail, space, lines).section(),
    errorsSection(detail, lines),
    detail.cards.map((card) => cardSection(card, lines)),
    space && [new Flame(space, lines).section(), new SiteTable(space.sites, lines).section()],
  ];
}

function showProcess(process) {
  const { detail } = process;
  hideTip();
  put(byId("command"), detail?.command);
  const about = detail && `Process ${detail.pid} on ${detail.host} ${detail.ending}. `;
  put(byId("about"), about, `Made by gpuleak ${report.version}.`);
  if (!detail) return put(byId("process"), briefSection(process));
  const charts = html("div", {}, spaceSections(detail, detail.spaces[0]));
  const showSpace = (index) => put(charts, spaceSections(detail, detail.spaces[index]));
  const spaces = detail.spaces.map((space) => `${space.where}, peak ${size(space.peakBytes)}`);
  put(
    byId("process"),
    verdictSection(process, new Lines(detail), report.job ? "h2" : "h1"),
    spaces.length > 1 && html("p", {}, "Show what is ", picker("Memory", spaces, showSpace)),
    detail.omittedSpaces > 0 && note(`Left out: ${detail.omittedSpaces} more devices or kinds of memory.`),
    charts,
  );
}

function setTheme(isDark) {
  document.documentElement.dataset.theme = isDark ? "dark" : "light";
  put(byId("theme"), isDark ? "Light" : "Dark");
}

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
prefersDark.addEventListener("change", () => setTheme(prefersDark.matches));
byId("theme").addEventListener("click", () => setTheme(document.documentElement.dataset.theme !== "dark"));
setTheme(prefersDark.matches);

addEventListener("keydown", (event) => {
  if (event.key === "Escape") hideTip();
  if (event.key !== "/" || event.target.matches("input")) return;
  event.preventDefault();
  document.querySelector("input[type=search]")?.focus();
});

document.title = `gpuleak: ${report.processes[0].headline}`;
if (report.job) put(byId("job"), jobSection(report.job), rankPicker(report.job, report.processes, showProcess));
showProcess(report.processes[0]);
