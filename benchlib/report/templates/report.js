// The table of trials. Text goes in through textContent only, so a subject's output is never markup.
const PAGE = 50;
const find = (selector) => document.querySelector(`#trials ${selector}`);
const make = (tag, textContent = "") => Object.assign(document.createElement(tag), { textContent });

const bytes = Uint8Array.from(atob(find("#packed").textContent), (character) => character.charCodeAt(0));
const unzipped = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
const { columns, titles, strings, rows } = await new Response(unzipped).json();
const collator = new Intl.Collator("en", { numeric: true });
const valuesIn = (column) =>
  [...new Set(rows.map((row) => row[column]))].sort((a, b) => collator.compare(strings[a], strings[b]));
const filters = new Map();
let limit = PAGE;

function showEvidence(row) {
  const heading = make("h2", row.slice(0, 6).map((index) => strings[index]).filter(Boolean).join(" · "));
  const sections = titles.flatMap((title, place) => [make("h3", title), make("pre", strings[row[columns.length + place]])]);
  find("#evidence").replaceChildren(heading, ...sections);
  find("dialog").showModal();
}

function tableRow(row) {
  const line = make("tr");
  line.append(...columns.map((_, column) => make("td", strings[row[column]])));
  const state = line.children[columns.indexOf("state")];
  state.dataset.state = state.textContent;
  line.tabIndex = 0;
  line.onclick = () => showEvidence(row);
  line.onkeydown = (event) => event.key === "Enter" && (event.preventDefault(), showEvidence(row));
  return line;
}

function draw() {
  const words = find("#search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const chosen = [...filters];
  const holds = (row, word) => columns.some((_, column) => strings[row[column]].toLowerCase().includes(word));
  const matches = rows.filter(
    (row) => chosen.every(([column, value]) => row[column] === value) && words.every((word) => holds(row, word)),
  );
  find("tbody").replaceChildren(...matches.slice(0, limit).map(tableRow));
  find("#count").textContent = `${matches.length.toLocaleString("en")} of ${rows.length.toLocaleString("en")} trials`;
  find("#more").hidden = matches.length <= limit;
}

function heading(name, column) {
  const [cell, button, menu] = [make("th"), make("button", name.replace("_written", "")), make("select")];
  const values = valuesIn(column);
  menu.setAttribute("aria-label", name);
  menu.append(new Option("any", ""), ...values.map((index) => new Option(strings[index] || "(none)", index)));
  menu.onchange = () => {
    if (menu.value === "") filters.delete(column);
    else filters.set(column, Number(menu.value));
    draw();
  };
  button.onclick = () => {
    const direction = cell.ariaSort === "ascending" ? -1 : 1;
    const rank = new Map(values.map((index, place) => [index, place]));
    for (const other of cell.parentElement.children) other.ariaSort = null;
    cell.ariaSort = direction > 0 ? "ascending" : "descending";
    rows.sort((a, b) => direction * (rank.get(a[column]) - rank.get(b[column])));
    draw();
  };
  cell.append(button, menu);
  return cell;
}

find("thead").appendChild(make("tr")).append(...columns.map(heading));
find("#search").oninput = draw;
find("#more").onclick = () => {
  limit *= 4;
  draw();
};
draw();
