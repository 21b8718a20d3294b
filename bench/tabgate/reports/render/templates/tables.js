// Tables that sort, filter and page. Names, cells and replies only ever become text nodes.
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
const textOf = (cell) => (Array.isArray(cell) ? cell[0] : cell);
const drawnTables = [];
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

// Only one page of rows is in the document, so that a table of any length stays quick. A print has them all.
// `view` holds the sorted column, its direction and the page. `keeps` filters the rows, and `linkOf` gives addresses.
function drawTable({ titles, rows }, { title, size, keeps, linkOf, onChange = () => {} }) {
  const view = { sort: null, down: false, page: 0 };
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
  const back = make("button", { onclick: () => change({ page: view.page - 1 }) }, "Previous");
  const next = make("button", { onclick: () => change({ page: view.page + 1 }) }, "Next");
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
      lines.append(make("tr", { className: opensGroup ? "first" : "" }, ...cells));
    });
    body.replaceChildren(lines);
    const total = places.length.toLocaleString("en");
    count.textContent = page.length ? `${first + 1} to ${first + page.length} of ${total}` : "No rows match.";
    back.disabled = !view.page;
    next.disabled = first + size >= places.length;
    back.hidden = next.hidden = places.length <= size;
    pager.hidden = places.length === rows.length && rows.length <= size;
    table.style.removeProperty("--fit");
    if (printing && table.scrollWidth > PRINTED_WIDTH) table.style.setProperty("--fit", PRINTED_WIDTH / table.scrollWidth);
  }

  // The keyboard can scroll a table that is wider than the window.
  const scroll = make("div", { className: "scroll", tabIndex: 0, role: "region", ariaLabel: title }, table);
  const drawn = { view, show, parts: [scroll, pager] };
  drawnTables.push(drawn);
  return drawn;
}

function holdsAllWords(text, query) {
  return query.toLowerCase().split(/\s+/).every((word) => text.includes(word));
}
