// The page's addresses: #NAME is a section, #cases?AXIS=VALUE&cell=...&q=... a list of cases, and #case?id=... one case.
const TABLE_PAGE = 40;
const CASES_PAGE = 50;
const FEW_ROWS = 12;
const cases = JSON.parse(byId("data:cases").textContent);
const sets = JSON.parse(byId("data:sets").textContent);
const grids = new Map();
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

function drawSection(holder) {
  const grid = JSON.parse(holder.textContent);
  const { name, title } = holder.dataset;
  const knowsItsCases = grid.rows.some((cells) => cells.some(Array.isArray));
  const texts = grid.rows.map((cells) => cells.map(textOf).join(" ").toLowerCase());
  const search = make("input", { type: "search", placeholder: "Filter", ariaLabel: `Filter ${title}` });
  const linkOf = (place, column) => {
    if (!knowsItsCases) return namedCases(grid, place, column);
    const cell = grid.rows[place][column];
    const own = Array.isArray(cell) ? sets[cell[2]] : null;
    if (!own) return null;
    return own.length === 1 ? caseAddress(own[0]) : addressOf("cases", { cell: `${name}:${place}:${column}` });
  };
  const keeps = (place) => holdsAllWords(texts[place], search.value);
  const table = drawTable(grid, { title, size: TABLE_PAGE, keeps, linkOf });
  search.oninput = table.show;
  grids.set(name, { ...grid, title });
  holder.replaceChildren(...(grid.rows.length > FEW_ROWS ? [make("div", { className: "tools" }, search)] : []), ...table.parts);
  table.show();
}

// The cases behind a cell, and the words that say which cell that is.
function behindCell(address) {
  const [name, place, column] = address.split(":");
  const grid = grids.get(name);
  const cell = grid?.rows[place]?.[column];
  if (!Array.isArray(cell) || !sets[cell[2]]) return { places: new Set(), words: "This report has no such cell." };
  const own = sets[cell[2]];
  return { places: new Set(own), words: `The ${counted(own.length, "case")} behind "${cell[0]}" in ${grid.title}.` };
}

function drawCases() {
  const texts = cases.rows.map((cells, place) => `${cases.addresses[place]} ${cells.join(" ")}`.toLowerCase());
  const search = make("input", { type: "search", name: "q" });
  const selects = axes.filter((title) => choices.get(title).size > 1).map((title) => {
    const values = [...choices.get(title)].filter(Boolean).map(sortKey).sort(inOrder).map((each) => each.text);
    return make("select", { name: title }, new Option("any", ""), ...values.map((value) => new Option(value, value)));
  });
  const chosen = make("p", { className: "tools chosen" });
  let filters = new URLSearchParams();
  let wanted = [];
  let cell = null;

  const keeps = (place) => (!cell || cell.places.has(place)) &&
    wanted.every(([column, value]) => cases.rows[place][column] === value) &&
    (!search.value || holdsAllWords(texts[place], search.value));
  const linkOf = (place, column) => (column === 0 ? caseAddress(place) : null);
  const table = drawTable(cases, { title: "Cases", size: CASES_PAGE, keeps, linkOf, onChange: remember });

  function remember() {
    const { sort, down, page } = table.view;
    const view = { "view.sort": sort, "view.down": down && 1, "view.page": page && page + 1 };
    Object.entries(view).forEach(([name, value]) => (value ? filters.set(name, value) : filters.delete(name)));
    history.replaceState(null, "", addressOf("cases", filters));
  }

  function apply(parameters) {
    filters = parameters;
    for (const field of [search, ...selects]) field.value = filters.get(field.name) ?? "";
    const named = axes.filter((title) => filters.get(title));
    wanted = named.map((title) => [cases.titles.indexOf(title), filters.get(title)]);
    cell = filters.has("cell") ? behindCell(filters.get("cell")) : null;
    const said = named.map((title) => `${title} is ${filters.get(title)}`);
    if (search.value) said.push(`the words "${search.value}" occur`);
    chosen.hidden = !cell && !said.length;
    const only = said.length ? ` Only where ${said.join(" and ")}.` : "";
    chosen.replaceChildren(`${cell?.words ?? ""}${only}`, make("a", { href: "#cases?" }, "Show all cases"));
    table.view.sort = filters.get("view.sort");
    table.view.down = filters.has("view.down");
    table.view.page = (parseInt(filters.get("view.page")) || 1) - 1;
    table.show();
  }

  for (const field of [search, ...selects]) {
    field.oninput = () => {
      if (field.value) filters.set(field.name, field.value);
      else filters.delete(field.name);
      filters.delete("view.page");
      apply(filters);
      remember();
    };
  }
  const labels = [make("label", {}, "id, or any words", search), ...selects.map((select) => make("label", {}, select.name, select))];
  byId("page:cases").replaceChildren(make("div", { className: "tools" }, ...labels), chosen, ...table.parts);
  apply(filters);
  return apply;
}

document.querySelectorAll(".table").forEach(drawSection);
const filterCases = drawCases();
const reportTitle = document.title;
// Where the reader left the report for a case, to come back to.
let left = null;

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
  const wasOnACase = byId("page:report").hidden;
  if (view === "case" && query !== undefined) {
    if (event && !wasOnACase) left = { url: event.oldURL, top: scrollY, focus: document.activeElement };
    return showCase(parameters.get("id"));
  }
  byId("page:case").hidden = true;
  byId("page:report").hidden = false;
  document.title = reportTitle;
  if (wasOnACase && left?.url === location.href) {
    left.focus.focus({ preventScroll: true });
    return scrollTo(0, left.top);
  }
  if (view === "cases") filterCases(parameters);
  const section = byId(view) ?? byId(new URLSearchParams(`id=${view.replaceAll("&", "%26")}`).get("id"));
  section?.scrollIntoView();
  section?.querySelector("h1, h2, h3")?.focus({ preventScroll: true });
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

addEventListener("hashchange", route);
addEventListener("keydown", (event) => event.key === "Escape" && byId("page:report").hidden && document.querySelector(".back").click());
addEventListener("beforeprint", () => setPrinting(true));
addEventListener("afterprint", () => setPrinting(false));
route();
