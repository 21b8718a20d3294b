// One case: its verdict, the rows that changed, its wrong rows, and its settings.
const ROWS_AT_ONCE = 25;

async function detailsOf(place) {
  const packs = document.querySelectorAll("script.pack");
  const size = Number(packs[0].dataset.size);
  const bytes = Uint8Array.from(atob(packs[Math.floor(place / size)].textContent), (letter) => letter.charCodeAt(0));
  const unpacked = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return (await new Response(unpacked).json())[place % size];
}

function facts(pairs) {
  return make("dl", {}, ...pairs.flatMap(([name, value]) => [make("dt", {}, name), make("dd", {}, value)]));
}

const command = (text) => make("code", {}, text);

function drawRow([number, truth, answer, before, cells, rest, reply], start, found) {
  const told = (name, value) => make("span", {}, make("i", {}, `${name} `), value);
  const answers = before ? [told("golden", before), told("now", answer)] : [told("answer", answer)];
  const row = make("details", { className: "row" }, make("summary", {}, told("row", String(number)), told("truth", truth), ...answers));
  // A prompt may be long, so it is built when its row is first opened.
  row.fill = () => {
    if (row.children.length > 1) return;
    const body = make("div");
    if (start || rest) {
      body.append(make("h4", {}, "Reply"), make("pre", {}, reply));
      if (found.origin) body.append(make("p", { className: "about" }, found.origin));
      body.append(make("h4", {}, "Prompt"), make("pre", {}, start + rest));
    }
    if (cells.length) body.append(make("h4", {}, "Cells"), facts(cells));
    if (!body.children.length) {
      const how = "Only the first rows have their cells stored. The number is the row's position in the table, from 0. ";
      body.append(make("p", { className: "about" }, how, command(`tabgate export ${found.id}`), " writes every test row."));
    }
    row.append(body);
  };
  row.ontoggle = row.fill;
  return row;
}

function drawRows(title, lead, { count, start, rows }, whole, found) {
  const list = make("div", {}, ...rows.map((row) => drawRow(row, start, found)));
  const section = make("section", {}, make("h2", {}, title), make("p", {}, lead), list);
  const later = [...list.children].slice(ROWS_AT_ONCE);
  if (later.length) {
    const more = make("button", {}, `Show ${counted(later.length, "more row")}`);
    more.onclick = () => {
      later.forEach((row) => (row.hidden = false));
      later[0].firstChild.focus();
      more.remove();
    };
    later.forEach((row) => (row.hidden = true));
    section.append(make("p", {}, more));
  }
  if (rows.length < count) {
    const limit = `To keep its size down, this page holds the first ${rows.length} of them. `;
    section.append(make("p", { className: "about" }, limit, command(whole), " prints them all."));
  }
  return section;
}

function rowSections(found, withValues) {
  if (!found.Scores) return [];
  if (!withValues) return [make("p", { className: "about" }, "Its rows are left out, since this report holds no value of any table.")];
  if (!found.wrong) {
    const limit = "To keep its size down, this page holds no rows of this case. ";
    const options = [" prints its wrong rows, and with ", command("--changed"), " those that differ from the golden."];
    return [make("p", {}, limit, command(found.command), ...options)];
  }
  const sections = [];
  const all = counted(found.answers, "answer");
  if (found.changed.count) {
    const lead = `${found.changes} Those that add most to the loss come first.`;
    sections.push(drawRows("Rows that changed", lead, found.changed, `${found.command} --changed`, found));
  }
  const order = "Unreadable replies come first, and then the worst mistakes. Open a row to see all of it.";
  const lead = found.wrong.count ? `${found.wrong.count.toLocaleString("en")} of ${all} missed the truth. ${order}` : "Every answer is right.";
  sections.push(drawRows("Wrong rows", lead, found.wrong, found.command, found));
  for (const [title, text] of Object.entries(found.texts)) {
    sections.push(make("section", {}, make("h2", {}, title), make("pre", {}, text)));
  }
  return sections;
}

function drawCase(found, withValues) {
  const titles = ["Scores", "Settings", "Provenance"].filter((title) => found[title]);
  const blocks = titles.map((title) => make("div", {}, make("h2", {}, title), facts(Object.entries(found[title]))));
  const preformatted = (text) => make("pre", {}, text);
  const others = found.otherFailures.map(preformatted);
  return [
    make("h1", { tabIndex: -1 }, found.id),
    make("p", {}, badge(displayNames[found.verdict] ?? found.verdict), ` ${found.meaning}`),
    ...found.failure.map(preformatted),
    ...(others.length ? [make("details", {}, make("summary", {}, counted(others.length, "more failed check")), ...others)] : []),
    make("ul", {}, ...found.notes.map((note) => make("li", {}, note))),
    ...rowSections(found, withValues),
    make("div", { className: "facts" }, ...blocks),
  ];
}
