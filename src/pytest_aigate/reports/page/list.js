const FIRST_PAGE = 20, NEXT_PAGE = 100;
const byId = (id) => document.getElementById(id);
const FILTERS = ["search", "slice", "change", "component"];

const rows = report.cases.map(([id, standing, marks, passed, component, tags, place, evidence, hidden]) =>
  ({ id, standing, marks, passed, component, tags, place, evidence, hidden }));
let matches = [], lines = null;

/** Whole numbers too long for a double keep their digits: two order ids must not look alike. */
function exactly(_, value, context) {
  const tooLong = Number.isInteger(value) && !Number.isSafeInteger(value);
  return tooLong && JSON.rawJSON ? JSON.rawJSON(context.source) : value;
}

/** Traces are read only when a case is opened or searched, which keeps a large page quick. */
function resultOf(row, reviver) {
  lines ??= Map.groupBy(byId("traces").textContent.split("\n"), (line) =>
    JSON.parse(/^\{"type":"case","id":("(?:[^"\\]|\\.)*")/.exec(line)?.[1] ?? "null"));
  const results = (lines.get(row.id) ?? []).flatMap((line) => {
    try {
      return [JSON.parse(line, reviver)];
    } catch {
      return []; // a crash tore the line
    }
  });
  return results.find((each) => !each.missing) ?? results.at(-1);
}

function gather(value, texts) {
  if (value && typeof value === "object") for (const key in value) gather(value[key], texts);
  else if (value != null) texts.add(value);
  return texts;
}

function searchable(row) {
  if (row.text === undefined) {
    const result = resultOf(row), { input, expected, pairs = [] } = result ?? {};
    row.untraced = !result && !report.hidden && !row.hidden;
    const runs = pairs.flatMap((pair) => SIDES.map((side) => pair[side] ?? {}));
    const replies = runs.flatMap((run) => run.replies ?? []);
    const results = [...runs.flatMap((run) => run.checks ?? []), ...pairs.flatMap((pair) => pair.comparisons ?? [])];
    const parts = [
      row.id, row.tags, row.place, row.evidence, input, expected, runs.map((run) => run.error),
      replies.map((each) => [each.output, each.structured_output, each.evidence, each.tool_calls]),
      results.map((each) => [each.check, each.message, each.details]),
    ];
    row.text = [...gather(parts, new Set())].join("\n").toLowerCase();
  }
  return row.text;
}

function needsAttention(row) {
  return ["broken", "worse", "missing"].includes(row.standing) ||
    ["blocks", "hard", "undecided"].some((mark) => row.marks.includes(mark));
}

const changesOf = (row) => (needsAttention(row) ? ["attention", row.standing] : [row.standing]);

function fillChoices(name, valuesOf, order) {
  const counts = new Map();
  for (const row of rows) for (const each of valuesOf(row)) counts.set(each, (counts.get(each) ?? 0) + 1);
  byId(name).append(new Option("Any", ""));
  for (const value of (order ?? [...counts.keys()].sort()).filter((each) => counts.has(each))) {
    const label = order && value === "attention" ? "needs attention" : value;
    byId(name).append(new Option(`${label} (${counts.get(value).toLocaleString("en")})`, value));
  }
}

function rowView(row) {
  const summary = make(
    "summary",
    badge(row.standing),
    make("span.id", make("b", row.id), row.marks.map((mark) => make(`span.mark.${TONES[mark] ?? "plain"}`, mark))),
    make("span.passed", row.passed),
    make("span.component", row.component),
    make("span.why", row.evidence[0]),
  );
  const view = make("details.case", summary);
  view.addEventListener("toggle", () => view.append(caseView(row, resultOf(row, exactly))), { once: true });
  return view;
}

function showMore(count) {
  const list = byId("list"), from = list.childElementCount;
  const added = matches.slice(from, from + count).map(rowView);
  list.append(...added);
  const [shown, found, all] = [list.childElementCount, matches.length, rows.length].map((n) => n.toLocaleString("en"));
  byId("count").textContent = !matches.length ? "No case matches."
    : `${found} of ${all} cases${shown === found ? "" : `, the first ${shown} shown`}`;
  byId("more").hidden = shown === found;
  return added;
}

function applyFilters(onlyId) {
  const [search, slice, change, component] = FILTERS.map((name) => byId(name).value);
  const words = search.toLowerCase().split(/\s+/).filter(Boolean);
  matches = rows.filter((row) => onlyId ? row.id === onlyId :
    (!slice || row.tags.includes(slice)) &&
    (!change || changesOf(row).includes(change)) &&
    (!component || row.component === component) &&
    words.every((word) => searchable(row).includes(word)));
  const untraced = words.length && !onlyId ? rows.filter((row) => row.untraced).length : 0;
  byId("unsearched").textContent = !untraced ? ""
    : `Not searched: the answers of ${untraced.toLocaleString("en")} of the cases, which are not on this page.`;
  byId("list").replaceChildren();
  return showMore(FIRST_PAGE);
}

/** `#cases?slice=billing&change=broken` sets the filters; `#cases?case=ID` opens that case. */
function follow(hash) {
  if (!hash.startsWith("#cases?")) return;
  const asked = new URLSearchParams(hash.slice("#cases?".length));
  for (const name of FILTERS) {
    byId(name).value = asked.get(name) ?? "";
    if (byId(name).selectedIndex < 0) byId(name).value = "";
  }
  if (asked.has("case")) byId("search").value = asked.get("case");
  const [first] = applyFilters(asked.get("case"));
  if (first && asked.has("case")) first.open = true;
  byId("cases").scrollIntoView();
  first?.firstChild.focus({ preventScroll: true });
}

fillChoices("slice", (row) => row.tags);
fillChoices("change", changesOf, ["attention", ...report.standings]);
fillChoices("component", (row) => (row.component ? [row.component] : []));
for (const name of FILTERS) byId(name).addEventListener("input", () => applyFilters());
byId("more").onclick = () => showMore(NEXT_PAGE)[0].firstChild.focus();
addEventListener("hashchange", () => follow(location.hash));
addEventListener("click", ({ target }) => {
  if (target.closest("a")?.getAttribute("href") === location.hash) follow(location.hash);
});
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.matches("input, select")) return;
  event.preventDefault();
  byId("search").focus();
});
byId("browser").hidden = false;
applyFilters();
follow(location.hash);
