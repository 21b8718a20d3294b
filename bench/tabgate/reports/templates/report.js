"use strict";
// Names, cells and replies only ever become text nodes.
const PAGE = 24, CASES_PAGE = 50, LONG = 48, FEW = 8;
const NUMBER = /^\[?([-+]?\d[\d,]*\.?\d*(?:e[-+]?\d+)?)(?![\w-])/;
const WORDY = /: |[a-z], |^[^-\d[+].{13}/;
const words = new Intl.Collator("en", { numeric: true });

function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

const numberIn = (text) => parseFloat(NUMBER.exec(text)?.[1].replaceAll(",", ""));

function cellOf(cell, title, numeric) {
  const text = String(cell);
  let content = Array.isArray(cell) ? make("b", {}, text) : text;
  if (title === "verdict" && text) {
    content = make("span", { className: "badge" }, text);
    content.dataset.verdict = text;
  }
  return make("td", { className: text.length > LONG ? "long" : numeric ? "number" : "" }, content);
}

// Only one page of rows is in the document, so that a table of any length stays quick.
function drawTable(holder, { titles, rows }, open) {
  const size = open ? CASES_PAGE : PAGE, body = make("tbody"), count = make("span");
  const all = rows.map((cells, place) => ({ cells, place, text: cells.join(" ").toLowerCase() }));
  const numeric = titles.map((_, column) => rows.some((cells) => NUMBER.test(cells[column])) &&
    !rows.some((cells) => WORDY.test(cells[column])));
  const repeats = new Set(rows.map((cells) => String(cells[0]))).size * 2 <= rows.length;
  const filter = make("input", { type: "search", placeholder: "Filter", ariaLabel: "Filter", oninput: () => show(0) });
  const back = make("button", { onclick: () => show(page - 1) }, "Previous");
  const next = make("button", { onclick: () => show(page + 1) }, "Next");
  const heads = titles.map((title, column) =>
    make("th", { className: numeric[column] ? "number" : "", onclick: () => sort(column) }, make("button", {}, title)));
  let page = 0;

  function sort(column) {
    const sign = heads[column].ariaSort === "ascending" ? -1 : 1;
    heads.forEach((head) => (head.ariaSort = null));
    heads[column].ariaSort = sign > 0 ? "ascending" : "descending";
    all.forEach((row) => (row.key = numeric[column] ? numberIn(row.cells[column]) : NaN));
    // Cells with no number go last either way.
    all.sort((a, b) => isNaN(a.key) - isNaN(b.key) ||
      sign * (isNaN(a.key) ? words.compare(a.cells[column], b.cells[column]) : a.key - b.key));
    show(0);
  }

  function show(wanted) {
    const terms = filter.value.toLowerCase().split(/\s+/);
    const kept = all.filter((row) => terms.every((term) => row.text.includes(term)));
    const shown = kept.slice((page = wanted) * size, (page + 1) * size);
    body.replaceChildren(...shown.map(({ cells, place }, at) => {
      const line = make("tr", {}, ...cells.map((cell, column) => cellOf(cell, titles[column], numeric[column])));
      line.classList.toggle("first", repeats && at > 0 && String(cells[0]) !== String(shown[at - 1].cells[0]));
      if (open) {
        Object.assign(line, { tabIndex: 0, onclick: () => open(place), onkeydown: (event) => event.key === "Enter" && open(place) });
      }
      return line;
    }));
    const total = kept.length.toLocaleString("en");
    count.textContent = shown.length ? `${page * size + 1} to ${page * size + shown.length} of ${total}` : "no rows";
    back.disabled = !page;
    next.disabled = (page + 1) * size >= kept.length;
    back.hidden = next.hidden = kept.length <= size;
  }

  const table = make("table", {}, make("thead", {}, make("tr", {}, ...heads)), body);
  holder.replaceChildren(make("div", { className: "scroll" }, table));
  if (rows.length > FEW || open) holder.prepend(make("div", { className: "tools" }, filter, count, back, next));
  show(0);
  return holder;
}

async function openCase(place) {
  const packs = document.querySelectorAll("script.pack"), size = Number(packs[0].dataset.size);
  const bytes = Uint8Array.from(atob(packs[Math.floor(place / size)].textContent), (letter) => letter.charCodeAt(0));
  const unpacked = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  const found = (await new Response(unpacked).json())[place % size];
  const facts = ["Settings", "Metrics", "Provenance"].map((title) =>
    make("div", {}, make("h3", {}, title), make("dl", {},
      ...Object.entries(found[title]).flatMap(([name, value]) => [make("dt", {}, name), make("dd", {}, value)]))));
  const parts = [make("h2", {}, found.id), ...found.notes.map((note) => make("pre", {}, note))];
  parts.push(make("div", { className: "facts" }, ...facts));
  if (found.mistakes.length) {
    const grid = { titles: Object.keys(found.mistakes[0]), rows: found.mistakes.map(Object.values) };
    parts.push(make("h3", {}, "Most confident mistakes"), drawTable(make("div", { className: "table" }), grid));
  }
  for (const [name, text] of Object.entries(found.texts)) {
    parts.push(make("h3", {}, name === "prompt" ? "An example prompt" : `Its ${name}`), make("pre", {}, text));
  }
  const dialog = document.getElementById("details");
  dialog.lastElementChild.replaceChildren(...parts);
  dialog.showModal();
  dialog.scrollTop = 0;
}

for (const holder of document.querySelectorAll(".table")) {
  drawTable(holder, JSON.parse(holder.textContent), holder.classList.contains("cases") ? openCase : null);
}
