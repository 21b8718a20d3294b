// Tables that sort and page. Names, cells and replies only ever become text nodes.
const LONG_TEXT = 48;
const PRINTED_WIDTH = 700;
const NUMBER = /^\[?([-+]?\d[\d,]*\.?\d*(?:e[-+]?\d+)?)(?![\w-])/;
const SENTENCE = /[a-z]\.( |$)/;
const words = new Intl.Collator("en", { numeric: true });
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const byId = (id) => document.getElementById(id);
// The display names of the words that this script looks for.
const displayNames = JSON.parse(byId("data:names").textContent);
const BADGES = [displayNames.verdict, displayNames.finding];
const LABEL_TITLES = JSON.parse(byId("data:labels").textContent);
// The share of a narrow table that its pinned columns may take, and how many there may be.
const PINNED_SHARE = 0.68;
const MAX_PINNED = 4;
// In pixels.
const NUMBER_WIDTH = 44;
const PINNED_PADDING = 8;
const textOf = (cell) => (Array.isArray(cell) ? cell[0] : cell);
const drawnTables = [];
const pinners = new Map();
const layoutWatcher = new ResizeObserver((entries) => requestAnimationFrame(() => entries.forEach(({ target }) => pinners.get(target)())));
let printing = false;

function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function badge(verdict, tag = "span") {
  const element = make(tag, { className: "badge" }, verdict);
  element.dataset.verdict = Object.keys(displayNames).find((word) => displayNames[word] === verdict) ?? verdict;
  return element;
}

// Where a text stands among numbers, or NaN.
function amountOf(text) {
  if (/^all( \(\d+\))?$/.test(text)) return Infinity;
  const over = /^more than (\d+)/.exec(text);
  if (over) return Number(over[1]) + 0.5;
  const under = /^(\d+) or fewer/.exec(text);
  if (under) return Number(under[1]) - 0.5;
  return parseFloat(NUMBER.exec(text)?.[1].replaceAll(",", ""));
}

// Texts with no number go last in either direction.
function inOrder(one, other, sign = 1) {
  const [first, second] = [one.amount, other.amount];
  if (isNaN(first) !== isNaN(second)) return isNaN(first) ? 1 : -1;
  if (isNaN(first) || first === second) return sign * words.compare(one.text, other.text);
  return first < second ? -sign : sign;
}

const sortKey = (text) => ({ text, amount: amountOf(text) });

function holdsNumbers(rows, column) {
  const texts = rows.slice(0, 200).map((cells) => textOf(cells[column])).filter((text) => text && text !== "-");
  const numbers = texts.filter((text) => !isNaN(amountOf(text)) && !SENTENCE.test(text));
  return 2 * numbers.length > texts.length;
}

function drawCell(cell, title, numeric, address) {
  const text = textOf(cell);
  const tag = address && text ? "a" : "span";
  const content = BADGES.includes(title) && text ? badge(text, tag) : make(tag, {}, text);
  if (tag === "a") content.href = address;
  const className = text.length > LONG_TEXT ? "long" : numeric ? "number" : "";
  return make("td", { className }, Array.isArray(cell) && cell[1] ? make("b", {}, content) : content);
}

// The columns that say what a row is about, and hold no finding.
function labelColumns({ titles, rows, figures = [] }) {
  const isLabel = (title, column) => LABEL_TITLES.includes(title) || BADGES.includes(title) ||
    !(holdsNumbers(rows, column) || rows.some((cells) => Array.isArray(cells[column]) || textOf(cells[column]).length > LONG_TEXT));
  return [...titles.keys()].filter((column) => !figures.includes(titles[column]) && isLabel(titles[column], column));
}

// The fewest of those that tell the rows apart, from the left.
function identifyingColumns(grid) {
  const labels = labelColumns(grid).filter((column) => ![...BADGES, displayNames.rank].includes(grid.titles[column]));
  const distinct = (columns) => new Set(grid.rows.map((cells) => JSON.stringify(columns.map((column) => textOf(cells[column]))))).size;
  const needed = [];
  for (const column of labels) {
    if (distinct([...needed, column]) > distinct(needed)) needed.push(column);
  }
  return needed.length ? needed : [labels[0] ?? 0];
}

// Only one page of rows is in the document, so that a table of any length stays quick. A print has them all.
// `view` holds the sorted column, its direction and the page. `keeps` filters the rows, `showsColumn` the columns,
// and `linkOf` gives addresses.
function drawTable(grid, { title, size, keeps, showsColumn, linkOf, onChange }) {
  const { titles, rows } = grid;
  const view = { sort: null, down: false, page: 0 };
  const identifying = identifyingColumns(grid).slice(0, MAX_PINNED);
  const numeric = titles.map((_, column) => holdsNumbers(rows, column));
  const grouped = new Set(rows.map((cells) => textOf(cells[0]))).size * 2 <= rows.length;
  const change = (changes) => {
    Object.assign(view, changes);
    show();
    onChange();
  };
  const heads = titles.map((name, column) => {
    const sort = () => change({ sort: name, down: view.sort === name && !view.down, page: 0 });
    const className = `${numeric[column] ? "number" : ""} ${name.length > LONG_TEXT / 2 ? "long" : ""}`;
    return make("th", { scope: "col", className }, make("button", { onclick: sort }, name));
  });
  const body = make("tbody");
  const table = make("table", {}, make("thead", {}, make("tr", {}, ...heads)), body);
  const count = make("span", { role: "status" });
  const turnPage = (step) => {
    change({ page: view.page + step });
    scroll.scrollIntoView();
    scroll.focus({ preventScroll: true });
  };
  const back = make("button", { onclick: () => turnPage(-1) }, "Previous");
  const next = make("button", { onclick: () => turnPage(1) }, "Next");
  const pager = make("div", { className: "tools" }, count, back, next);

  function kept() {
    const places = [...rows.keys()].filter(keeps);
    const column = titles.indexOf(view.sort);
    heads.forEach((head, own) => (head.ariaSort = own !== column ? null : view.down ? "descending" : "ascending"));
    if (column < 0) return places;
    const keyed = places.map((place) => ({ place, ...sortKey(textOf(rows[place][column])) }));
    return keyed.sort((one, other) => inOrder(one, other, view.down ? -1 : 1)).map((each) => each.place);
  }

  function show() {
    const places = kept();
    view.page = Math.max(Math.min(view.page, Math.ceil(places.length / size) - 1), 0);
    const first = printing ? 0 : view.page * size;
    const page = printing ? places : places.slice(first, first + size);
    const lines = document.createDocumentFragment();
    page.forEach((place, turn) => {
      const cells = rows[place].map((cell, column) => drawCell(cell, titles[column], numeric[column], linkOf(place, column)));
      const opensGroup = grouped && turn > 0 && textOf(rows[place][0]) !== textOf(rows[page[turn - 1]][0]);
      const line = make("tr", { className: opensGroup ? "first" : "" }, ...cells);
      cells.forEach((cell, column) => (cell.hidden = !showsColumn(column)));
      openOnClick(line);
      lines.append(line);
    });
    heads.forEach((head, column) => (head.hidden = !showsColumn(column)));
    body.replaceChildren(lines);
    const total = places.length.toLocaleString("en");
    count.textContent = page.length ? `${first + 1} to ${first + page.length} of ${total}` : "No rows match.";
    back.disabled = !view.page;
    next.disabled = first + size >= places.length;
    back.hidden = next.hidden = places.length <= size;
    pager.hidden = places.length === rows.length && rows.length <= size;
    table.style.removeProperty("--fit");
    if (printing && table.scrollWidth > PRINTED_WIDTH) table.style.setProperty("--fit", PRINTED_WIDTH / table.scrollWidth);
    layoutWatcher.unobserve(scroll);
    layoutWatcher.observe(scroll);
  }

  function pinLabels() {
    const cellsOf = (column) => [...table.rows].map((line) => line.cells[column]);
    identifying.flatMap(cellsOf).forEach((cell) => cell.classList.remove("pinned"));
    table.style.removeProperty("--unpinned");
    if (printing || scroll.scrollWidth <= scroll.clientWidth) return;
    const texts = identifying.filter((column) => !numeric[column]).length;
    const room = PINNED_SHARE * scroll.clientWidth - NUMBER_WIDTH * (identifying.length - texts);
    table.style.setProperty("--pinned", `${Math.max(room / (texts || 1) - PINNED_PADDING, NUMBER_WIDTH)}px`);
    identifying.flatMap(cellsOf).forEach((cell) => cell.classList.add("pinned"));
    let left = 0;
    for (const column of identifying) {
      cellsOf(column).forEach((cell) => (cell.style.left = `${left}px`));
      left += heads[column].getBoundingClientRect().width;
    }
    // A sentence wraps to the room beside the pinned columns, so that they hide none of it.
    table.style.setProperty("--unpinned", `${scroll.clientWidth - left}px`);
  }

  // The keyboard can scroll a table that is wider than the window.
  const scroll = make("div", { className: "scroll", tabIndex: 0, role: "region", ariaLabel: title }, table);
  pinners.set(scroll, pinLabels);
  const drawn = { view, show, parts: [scroll, pager] };
  drawnTables.push(drawn);
  return drawn;
}

// A row whose links all lead to one case opens it wherever it is clicked, unless text is being selected.
function openOnClick(line) {
  const links = [...line.querySelectorAll("a")];
  if (!links.length || !links.every((link) => link.hash.startsWith("#case?") && link.hash === links[0].hash)) return;
  line.classList.add("opens");
  line.onclick = (event) => {
    if (!event.target.closest("a") && getSelection().isCollapsed) links[0].click();
  };
}
