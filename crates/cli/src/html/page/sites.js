// The table of sites, with search and sorting. A row opens to show its stack.

const FIRST_ROWS = 15;
const MORE_ROWS = 200;
/** Each column of figures: its title, its position in a site's figures, and how it is written. */
const FIGURE_COLUMNS = [
  ["Live", 0, size],
  ["Blocks", 3, number],
  ["At the peak", 1, size],
  ["Allocations", 4, number],
];

const figureCells = (figures) => FIGURE_COLUMNS.map(([, index, spell]) => html("td.figure", {}, spell(figures[index])));

class SiteTable {
  constructor(sites, lines) {
    const held = ({ figures: [live, atPeak] }) => Math.max(live, atPeak);
    Object.assign(this, { sites, lines, terms: [], shown: FIRST_ROWS, order: (a, b) => held(b) - held(a) });
    this.body = html("tbody");
    this.status = html("p.note", { role: "status" });
    const onclick = () => Object.assign(this, { shown: this.shown + MORE_ROWS }).draw();
    this.more = html("button", { type: "button", onclick }, "Show more");
    this.draw();
  }

  section() {
    const oninput = ({ target }) => {
      Object.assign(this, { terms: target.value.toLowerCase().split(/\s+/).filter(Boolean), shown: FIRST_ROWS }).draw();
    };
    const search = html("input", {
      type: "search",
      "aria-label": "Search sites",
      placeholder: "Search lines, stacks, holders  ( / )",
      oninput,
    });
    const alphabetical = new Intl.Collator("en", { numeric: true }).compare;
    const byText = (text) => (a, b) => alphabetical(text(a), text(b));
    this.headers = [
      this.header(
        "th",
        "Line",
        byText((site) => this.lines.places[site.line].position),
        "ascending",
      ),
      this.header(
        "th.kind",
        "Kind",
        byText((site) => site.purpose ?? site.from),
        "ascending",
      ),
      ...FIGURE_COLUMNS.map(([title, at]) =>
        this.header("th.figure", title, (a, b) => a.figures[at] - b.figures[at], "descending"),
      ),
    ];
    const table = html("table", {}, html("thead", {}, html("tr", {}, this.headers)), this.body);
    return panel(
      "sites",
      "Sites",
      search,
      html("div.scrolls", {}, table),
      html("div.heading", {}, this.status, this.more),
    );
  }

  header(name, title, compare, firstDirection) {
    const onclick = () => {
      const now = cell.getAttribute("aria-sort");
      const direction = { ascending: "descending", descending: "ascending" }[now] ?? firstDirection;
      this.headers.forEach((header) => header.removeAttribute("aria-sort"));
      cell.setAttribute("aria-sort", direction);
      Object.assign(this, { order: direction === "ascending" ? compare : (a, b) => compare(b, a) }).draw();
    };
    const cell = html(name, { scope: "col" }, html("button", { type: "button", onclick }, title));
    return cell;
  }

  matches(site) {
    const searched = () => {
      const frames = site.stack.map((index) => this.lines.frames[index].text);
      return [...Object.values(this.lines.places[site.line]), site.from, site.purpose, ...site.heldBy, ...frames];
    };
    return this.terms.every((term) => (site.searched ??= searched().join("\n").toLowerCase()).includes(term));
  }

  row(site) {
    let stack = null;
    const onclick = () => {
      stack ??= html("tr.opened", {}, html("td", { colspan: 6 }, this.lines.stack(site.stack)));
      if (stack.isConnected) stack.remove();
      else row.after(stack);
      opener.setAttribute("aria-expanded", stack.isConnected);
    };
    const opener = html(
      "button",
      { type: "button", "aria-expanded": false, onclick },
      this.lines.labelled(site.line),
      heldBy(site.heldBy),
    );
    const row = html(
      "tr.site",
      {},
      html("td", {}, opener),
      html("td.kind", {}, site.purpose ?? site.from),
      figureCells(site.figures),
    );
    return row;
  }

  draw() {
    const { rows, omitted, rest } = this.sites;
    const found = rows.filter((site) => this.matches(site)).sort(this.order);
    const shown = found.slice(0, this.shown);
    const others = html(
      "tr.rest",
      {},
      html("td", { colspan: 2 }, `${count(omitted, "smaller site")}, together`),
      figureCells(rest),
    );
    put(
      this.body,
      shown.map((site) => this.row(site)),
      omitted > 0 && this.terms.length === 0 && others,
    );
    this.more.hidden = shown.length === found.length;
    put(
      this.status,
      `Showing ${number(shown.length)} of ${count(found.length, this.terms.length ? "matching site" : "site")}. A site is one distinct stack.`,
      omitted > 0 &&
        ` ${number(omitted)} more are summed in one row and not searched; gpuleak report --json on the recording lists them.`,
    );
  }
}
