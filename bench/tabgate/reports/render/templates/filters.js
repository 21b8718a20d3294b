// A table with filters. Its state is a URLSearchParams: a value by column title, the words `q`, and `view.sort`,
// `view.down` and `view.page`.
const FEW_ROWS = 12;
const IS_NUMBER = /^[-+]?[\d.,]+$/;

// The whole words of a label, so that `16 (12)` is found by 16, and `16` is not found by 1 or 6.
const wordsOf = (text) => text.toLowerCase().split(/[\s,()]+/).filter(Boolean);

// Reads typed words. `16 shots`, `shots 16` and `shots=16` filter one column. Any other number has to be a whole word
// of a label, and never matches a figure. Any other word may be anywhere in the row. Words that are in no row, and
// together in some titles, choose those columns.
function parseQuery(query, grid, labels, textOfRow) {
  const typed = query.toLowerCase().split(/[\s=]+/).map((word) => word.replace(/,$/, "")).filter(Boolean);
  const named = (word) => labels.find((column) => grid.titles[column].toLowerCase() === word);
  const hasWord = (place, column, word) => wordsOf(textOf(grid.rows[place][column])).includes(word);
  const occursIn = (column, word) => grid.rows.some((_, place) => hasWord(place, column, word));
  const inTitles = (...wanted) => [...grid.titles.keys()].filter((column) => !labels.includes(column) &&
    wanted.every((word) => wordsOf(grid.titles[column]).includes(word)));
  const tests = [];
  let columns = null;
  while (typed.length) {
    const word = typed.shift();
    const pair = [[named(word), typed[0]], [named(typed[0]), word]].find(([column, value]) => column !== undefined &&
      value !== undefined && (IS_NUMBER.test(value) || occursIn(column, value)));
    if (pair) {
      typed.shift();
      tests.push((place) => hasWord(place, ...pair));
      continue;
    }
    const test = IS_NUMBER.test(word) ? (place) => labels.some((column) => hasWord(place, column, word)) : (place) => textOfRow(place).includes(word);
    const titled = grid.rows.some((_, place) => test(place)) ? [] : inTitles(word);
    if (titled.length) columns = titled.filter((column) => !columns || columns.includes(column));
    else tests.push(test);
  }
  return { tests, columns };
}

function drawFilteredTable(holder, grid, { title, size, linkOf, idOf = () => "", narrowed = () => null, onChange }) {
  const labels = labelColumns(grid);
  const valuesOf = (column) => [...new Set(grid.rows.map((cells) => textOf(cells[column])))].filter(Boolean);
  const search = make("input", { type: "search", name: "q", ariaLabel: `Filter ${title}` });
  const selects = labels.filter((column) => valuesOf(column).length > 1).map((column) => {
    const values = valuesOf(column).map(sortKey).sort(inOrder).map((each) => new Option(each.text, each.text));
    return make("select", { name: grid.titles[column] }, new Option("any", ""), ...values);
  });
  const chosen = make("p", { className: "tools chosen" });
  const texts = [];
  const textOfRow = (place) => (texts[place] ??= `${idOf(place)} ${grid.rows[place].map(textOf).join(" ")}`.toLowerCase());
  let state = new URLSearchParams();
  let tests = [];
  let columns = null;

  const table = drawTable(grid, {
    title,
    size,
    linkOf,
    keeps: (place) => tests.every((test) => test(place)),
    showsColumn: (column) => !columns || labels.includes(column) || columns.includes(column),
    onChange() {
      const { sort, down, page } = table.view;
      const view = { "view.sort": sort, "view.down": down && 1, "view.page": page && page + 1 };
      Object.entries(view).forEach(([name, value]) => (value ? state.set(name, value) : state.delete(name)));
      onChange();
    },
  });

  function apply(wanted) {
    state = wanted;
    for (const field of [search, ...selects]) field.value = state.get(field.name) ?? "";
    ({ tests, columns } = parseQuery(search.value, grid, labels, textOfRow));
    const filtered = labels.filter((column) => state.get(grid.titles[column]));
    tests.push(...filtered.map((column) => (place) => textOf(grid.rows[place][column]) === state.get(grid.titles[column])));
    const subset = narrowed(state);
    if (subset) tests.push((place) => subset.places.has(place));

    const said = filtered.map((column) => `${grid.titles[column]} is ${state.get(grid.titles[column])}`);
    if (search.value) said.push(`"${search.value}" matches`);
    const only = said.length ? ` Only where ${said.join(" and ")}.` : "";
    const clear = make("button", { onclick: () => change(new URLSearchParams()) }, "Show all");
    chosen.hidden = !subset && !said.length;
    chosen.replaceChildren(`${subset?.words ?? ""}${only}`, clear);
    table.view.sort = state.get("view.sort");
    table.view.down = state.has("view.down");
    table.view.page = (parseInt(state.get("view.page")) || 1) - 1;
    table.show();
  }

  function change(wanted) {
    apply(wanted);
    onChange();
  }

  for (const field of [search, ...selects]) {
    field.oninput = () => {
      if (field.value) state.set(field.name, field.value);
      else state.delete(field.name);
      state.delete("view.page");
      change(state);
    };
  }
  const fields = [make("label", {}, "any words", search), ...selects.map((select) => make("label", {}, select.name, select))];
  const hasTools = grid.rows.length > FEW_ROWS || grid.addresses;
  holder.replaceChildren(...(hasTools ? [make("div", { className: "tools" }, ...fields)] : []), chosen, ...table.parts);
  apply(state);
  return { state: () => state, apply };
}
