// The table of trials. Its whole state is in the address, and text goes in through textContent only.
const PAGE = 50;
const AN_OFFSET = "(an offset)";
const NO_MENU = ["bytes_written"];
const find = (selector) => document.querySelector(`#trials ${selector}`);

const bytes = Uint8Array.from(atob(document.getElementById("packed").textContent), (one) => one.charCodeAt(0));
const unzipped = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
const { columns, key, titles, strings, rows, replies } = await new Response(unzipped).json();
const collator = new Intl.Collator("en", { numeric: true });
const cell = (row, name) => strings[row[columns.indexOf(name)]];
const keyOf = (row) => key.map((name) => cell(row, name)).join("/");
const inMenu = (name, text) => (name === "cut" && /^\d+$/.test(text) ? AN_OFFSET : text || "(none)");
const values = columns.map((_, column) =>
  [...new Set(rows.map((row) => row[column]))].sort((a, b) => collator.compare(strings[a], strings[b])),
);
const view = () => new URLSearchParams(location.hash.startsWith("#trials?") ? location.hash.slice(8) : "");

function go(changes, replace = false) {
  const next = view();
  for (const [name, value] of Object.entries(changes)) value ? next.set(name, value) : next.delete(name);
  location[replace ? "replace" : "assign"](`#trials?${next}`);
}

// The longest run of words that is a whole cell means that cell, so "pi" is not found in "api".
function terms(search) {
  const [words, all, found] = [search.toLowerCase().split(/\s+/).filter(Boolean), values.flat(), []];
  const where = (holds) => new Set(all.filter((index) => holds(strings[index].toLowerCase())));
  while (words.length) {
    let [size, exact] = [Math.min(words.length, 6) + 1, new Set()];
    while (size > 1 && !exact.size) {
      const phrase = words.slice(0, --size).join(" ");
      exact = where((text) => text === phrase);
    }
    const [first] = words.splice(0, size);
    found.push(exact.size ? exact : where((text) => text.includes(first)));
  }
  return found;
}

function matching(state) {
  const menus = columns.flatMap((name, column) => {
    const chosen = values[column].filter((index) => inMenu(name, strings[index]) === state.get(name));
    return state.has(name) ? [[column, new Set(chosen)]] : [];
  });
  const wanted = terms(state.get("search") ?? "");
  const found = rows.filter(
    (row) =>
      menus.every(([column, chosen]) => chosen.has(row[column])) &&
      wanted.every((term) => columns.some((_, column) => term.has(row[column]))),
  );
  const column = columns.indexOf(state.get("sort")?.replace("-", ""));
  if (column < 0) return found;
  const direction = state.get("sort").startsWith("-") ? -1 : 1;
  const order = (index, place) => (columns[column] === "state" ? Object.keys(LOOKS).indexOf(strings[index]) : place);
  const rank = new Map(values[column].map((index, place) => [index, strings[index] ? direction * order(index, place) : 1e9]));
  return found.sort((a, b) => rank.get(a[column]) - rank.get(b[column]));
}

function tableRow(row) {
  const line = make("tr");
  line.append(...columns.map((name) => make("td", cell(row, name))));
  paint(line.children[columns.indexOf("state")]);
  line.tabIndex = 0;
  line.onclick = () => go({ trial: keyOf(row) });
  line.onkeydown = (event) => event.key === "Enter" && (event.preventDefault(), line.click());
  return line;
}

function showEvidence(row) {
  if (!row) return find("dialog").close();
  const facts = key.slice(1).filter((name) => cell(row, name)).map((name) => `${name} ${cell(row, name)}`);
  find("#verdict").textContent = `${cell(row, "subject")}: ${cell(row, "state")}`;
  find("#evidence").replaceChildren(make("p", [`verdict ${cell(row, "verdict")}`, ...facts].join(" · ")));
  titles.forEach((title, place) => {
    const text = make("pre", strings[row[columns.length + place]]);
    find("#evidence").append(make("h3", title), text);
    if (/^(Bytes|Arguments)/.test(title)) text.className = "from-the-end";
    if (title.startsWith("Bytes") && replies[row.at(-1)].length) {
      const all = make("details");
      all.append(make("summary", "All the bytes"), make("pre", replies[row.at(-1)].map((index) => strings[index]).join("\n")));
      find("#evidence").append(all);
    }
  });
  if (!find("dialog").open) find("dialog").showModal();
}

function draw() {
  const state = view();
  showEvidence(state.has("trial") && rows.find((row) => keyOf(row) === state.get("trial")));
  if (document.getElementById("trials").hidden) return;
  const found = matching(state);
  const pages = Math.max(1, Math.ceil(found.length / PAGE));
  const page = Math.min(pages, Math.max(1, parseInt(state.get("page")) || 1));
  find("tbody").replaceChildren(...found.slice((page - 1) * PAGE, page * PAGE).map(tableRow));
  find("#count").textContent = `${found.length.toLocaleString("en")} of ${rows.length.toLocaleString("en")} trials`;
  if (state.has("trial") && !find("dialog").open) find("#count").append("; the trial in this address is not among them");
  find("#place").textContent = `page ${page} of ${pages}`;
  if (find("#search").value !== (state.get("search") ?? "")) find("#search").value = state.get("search") ?? "";
  Object.assign(find("#previous"), { disabled: page === 1, onclick: () => go({ page: page - 1 }) });
  Object.assign(find("#next"), { disabled: page === pages, onclick: () => go({ page: page + 1 }) });
  columns.forEach((name, column) => {
    const head = find("thead tr").children[column];
    head.ariaSort = { [name]: "ascending", [`-${name}`]: "descending" }[state.get("sort")] ?? null;
    for (const menu of head.querySelectorAll("select")) menu.value = state.get(name) ?? "";
  });
}

function heading(name, column) {
  const [head, button, menu] = [make("th"), make("button", name.replace("_written", "")), make("select")];
  const choices = new Set(values[column].map((index) => inMenu(name, strings[index])));
  menu.setAttribute("aria-label", name);
  menu.append(new Option("any", ""), ...[...choices].map((text) => new Option(text, text)));
  menu.onchange = () => go({ [name]: menu.value, page: "" });
  button.onclick = () => go({ sort: view().get("sort") === name ? `-${name}` : name, page: "" });
  head.append(button, ...(NO_MENU.includes(name) ? [] : [menu]));
  return head;
}

for (const title of document.querySelectorAll("#subjects h2")) {
  const link = Object.assign(make("a", "Its trials"), { href: `#trials?${new URLSearchParams({ product: title.textContent })}` });
  title.append(" ", link);
}
find("thead").appendChild(make("tr")).append(...columns.map(heading));
find("#search").oninput = () => go({ search: find("#search").value, page: "" }, view().has("search"));
find("#close").onclick = () => go({ trial: "" });
find("dialog").oncancel = (event) => (event.preventDefault(), go({ trial: "" }));
addEventListener("hashchange", draw);
draw();
