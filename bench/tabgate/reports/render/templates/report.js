// The page's addresses: #NAME is a section, #cases?AXIS=VALUE&q=... a list of cases, and #case?id=... one case.
// The state of any other table follows as TABLE/COLUMN=VALUE. Nothing goes by position, so a link outlives a new report.
const TABLE_PAGE = 40;
const CASES_PAGE = 50;
const cases = JSON.parse(byId("data:cases").textContent);
const sets = JSON.parse(byId("data:sets").textContent);
const grids = new Map();
// By name. The list of cases has none.
const tables = new Map();
const axes = cases.titles.filter((title) => !cases.figures.includes(title));
const choices = new Map(axes.map((title) => {
  const column = cases.titles.indexOf(title);
  return [title, new Set(cases.rows.map((cells) => cells[column]))];
}));

const addressOf = (view, parameters) => `#${view}?${new URLSearchParams(parameters)}`;
const caseAddress = (place) => addressOf("case", { id: cases.addresses[place] });

// A cell that does not know its cases leads to those that its line and its column name.
function namedCases(grid, place, column) {
  const filters = {};
  grid.titles.forEach((title, own) => {
    const axis = title === displayNames.table ? displayNames.dataset : title;
    const value = textOf(grid.rows[place][own]);
    if (!BADGES.includes(axis) && choices.get(axis)?.has(value)) filters[axis] = value;
  });
  const title = grid.titles[column];
  if (choices.get(displayNames.model)?.has(title)) filters[displayNames.model] = title;
  const isFinding = BADGES.includes(title) || !isNaN(amountOf(textOf(grid.rows[place][column])));
  return isFinding && !(title in filters) && Object.keys(filters).length ? addressOf("cases", filters) : null;
}

// What tells a row of a table from its others.
const rowName = (grid, place) => grid.identifying.map((column) => textOf(grid.rows[place][column])).join(", ");

function drawSection(holder) {
  const grid = JSON.parse(holder.textContent);
  const { name, title } = holder.dataset;
  const knowsItsCases = grid.rows.some((cells) => cells.some(Array.isArray));
  Object.assign(grid, { title, identifying: identifyingColumns(grid) });
  const linkOf = (place, column) => {
    if (!knowsItsCases) return namedCases(grid, place, column);
    const cell = grid.rows[place][column];
    const own = Array.isArray(cell) ? sets[cell[2]] : null;
    if (!own) return null;
    if (own.length === 1) return caseAddress(own[0]);
    return addressOf("cases", { "cell.table": name, "cell.row": rowName(grid, place), "cell.column": grid.titles[column] });
  };
  grids.set(name, grid);
  tables.set(name, drawFilteredTable(holder, grid, { title, size: TABLE_PAGE, linkOf, onChange: () => remember(name) }));
}

// The cases behind a cell, and the words that say which cell that is.
function behindCell(state) {
  if (!state.has("cell.table")) return null;
  const grid = grids.get(state.get("cell.table"));
  const rows = grid?.rows.filter((_, place) => rowName(grid, place) === state.get("cell.row")) ?? [];
  const cells = rows.map((row) => row[grid.titles.indexOf(state.get("cell.column"))]).filter((cell) => Array.isArray(cell) && sets[cell[2]]);
  if (!cells.length) return { places: new Set(), words: "This report has no such cell." };
  const places = new Set(cells.flatMap((cell) => sets[cell[2]]));
  return { places, words: `The ${counted(places.size, "case")} behind "${cells.map(textOf).join('" and "')}" in ${grid.title}.` };
}

document.querySelectorAll(".table").forEach(drawSection);
tables.set("", drawFilteredTable(byId("page:cases"), cases, {
  title: "Cases",
  size: CASES_PAGE,
  linkOf: (place, column) => (column === 0 ? caseAddress(place) : null),
  idOf: (place) => cases.addresses[place],
  narrowed: behindCell,
  onChange: () => remember(""),
}));
const reportTitle = document.title;
// The link by which the reader left the report for a case, to give the focus back to.
let left = null;
// The address that the page shows. The browser moves to a new one, and scrolls, before `route` is told.
let shown = null;

// Writes every table's state into the address, which then leads to the section `name`.
function remember(name, view = encodeURI(name) || "cases") {
  const parameters = new URLSearchParams();
  for (const [own, table] of tables) {
    for (const [key, value] of table.state()) parameters.set(own ? `${own}/${key}` : key, value);
  }
  history.replaceState({ top: scrollY }, "", parameters.size ? addressOf(view, parameters) : `#${view}`);
  shown = location.href;
}

// Gives each table the state that the address has for it. Unless `isWhole`, one that it does not mention stays as it is.
function restoreTables(parameters, view, isWhole) {
  const states = new Map([...tables.keys()].map((name) => [name, new URLSearchParams()]));
  for (const [key, value] of parameters) {
    const [, name, own] = /^([^/]+)\/(.*)$/s.exec(key) ?? [];
    if (tables.has(name)) states.get(name).set(own, value);
    else states.get("").set(key, value);
  }
  for (const [name, state] of states) {
    const isMentioned = state.size || isWhole || (!name && view === "cases");
    if (isMentioned && String(state) !== String(tables.get(name).state())) tables.get(name).apply(state);
  }
}

function goBack(event) {
  if (!left) return;
  event?.preventDefault();
  history.back();
}

async function showCase(id) {
  const place = cases.addresses.indexOf(id);
  const asked = location.hash;
  const parts = place < 0 ? [make("h1", { tabIndex: -1 }, `This report has no case ${id}.`)] : drawCase(await detailsOf(place), cases.withValues);
  if (asked !== location.hash) return;
  const back = make("a", { href: "#cases", className: "back", onclick: goBack }, "Back to the report");
  byId("page:case").replaceChildren(back, ...parts);
  byId("page:case").hidden = false;
  byId("page:report").hidden = true;
  document.title = parts[0].textContent;
  scrollTo(0, 0);
  parts[0].focus();
}

function route(event) {
  const [view, query] = location.hash.slice(1).split(/\?(.*)/s);
  const parameters = new URLSearchParams(query);
  shown = location.href;
  const wasOnACase = byId("page:report").hidden;
  if (view === "case" && query !== undefined) {
    if (event && !wasOnACase) left ??= document.activeElement;
    return showCase(parameters.get("id"));
  }
  byId("page:case").hidden = true;
  byId("page:report").hidden = false;
  document.title = reportTitle;
  // Only an entry of the history that the reader comes back to has a state.
  const visited = history.state;
  restoreTables(parameters, view, Boolean(visited));
  if (visited) {
    left?.focus({ preventScroll: true });
    scrollTo(0, visited.top);
  } else {
    const section = byId(view) ?? byId(new URLSearchParams(`id=${view.replaceAll("&", "%26")}`).get("id"));
    section?.scrollIntoView();
    section?.querySelector("h1, h2, h3")?.focus({ preventScroll: true });
    if (view) remember("", view);
  }
  left = null;
}

function rememberPlace() {
  if (shown === location.href && !location.hash.startsWith("#case?")) history.replaceState({ top: scrollY }, "");
}

// A print has every row of every table, and nothing folded away.
let folded = [];
function setPrinting(wanted) {
  if (printing === wanted) return;
  printing = wanted;
  document.body.classList.toggle("printing", printing);
  if (printing) folded = [...document.querySelectorAll("details")].map((each) => [each, each.open, each.hidden]);
  for (const [each, open, hidden] of folded) {
    if (printing) each.fill?.();
    Object.assign(each, printing ? { open: true, hidden: false } : { open, hidden });
  }
  if (!byId("page:report").hidden) drawnTables.forEach((table) => table.show());
}

history.scrollRestoration = "manual";
addEventListener("click", ({ target }) => {
  const link = target.closest("a");
  if (link) rememberPlace();
  if (link?.hash.startsWith("#case?")) left = link;
}, { capture: true });
addEventListener("scrollend", rememberPlace);
addEventListener("hashchange", route);
addEventListener("keydown", (event) => event.key === "Escape" && byId("page:report").hidden && document.querySelector(".back").click());
addEventListener("beforeprint", () => setPrinting(true));
addEventListener("afterprint", () => setPrinting(false));
route();
