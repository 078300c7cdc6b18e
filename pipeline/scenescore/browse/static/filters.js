// The menus above the gallery, and the confusion matrix.

import { read, refilter } from "./address.js";
import { byId, count, ending, fill, make, sentence } from "./text.js";

const MOST_IN_MENU = 1000;
const NO_CELL = { true: null, predicted: null };
const FILTERS = "scene level region class size show kind low high true predicted".split(" ");

byId("filters").onsubmit = (event) => event.preventDefault();

export function showFilters(run, view) {
  const state = read();
  const about = run.views[view];
  // A new place is fitted in the map. The pixel view has counts for one scene, region or class at a time.
  const place = (changes) => ({ ...changes, item: null, at: null });
  const alone = view === "pixel" ? { scene: null, level: null, region: null, class: null } : {};
  const fields = [
    names("Scene", "scene", run.scenes, state.scene, (scene) => place({ ...alone, scene })),
    ...Object.entries(about.regions ?? {}).map(([level, regions]) => {
      const chosen = state.level === level ? state.region : "";
      return names(
        level,
        `level ${level}`,
        regions,
        chosen,
        (region) => place({ ...alone, level: region && level, region }),
        1,
      );
    }),
    names("Class", "class", about.classes, state.class, (name) => ({
      ...alone,
      class: name,
      ...NO_CELL,
    })),
    ...(view === "object" ? objectFields(run, about, state) : []),
  ];
  if (FILTERS.some((key) => key in state)) {
    const onclick = () => refilter(Object.fromEntries(FILTERS.map((key) => [key, null])));
    fields.push(make("button", { type: "button", className: "clear", onclick }, "Clear filters"));
  }
  fill(byId("filters"), fields);
  showConfusion(about.confusion, state);
}

function objectFields(run, about, state) {
  const shows = [
    ["", "true" in state ? "A cell of the matrix" : "All errors"],
    ["fp", "False alarms"],
    ["fn", "Misses"],
    ["tp", "Matches"],
    ...(run.has_changes
      ? [
          ["gained", "Gained"],
          ["lost", "Lost"],
        ]
      : []),
    ["marked", "Marked errors"],
    ["ignored", "Ignored"],
  ];
  const sizes = about.sizes.map(([low, high], at) => [
    at,
    `${count(low)}${high ? `–${count(high)}` : "+"} ${about.unit}`,
  ]);
  const sorts = [
    ["", about.scores ? "Highest score" : "Largest"],
    ["largest", "Largest"],
    ["smallest", "Smallest"],
    ["random", "Random"],
  ];
  const score = (name, placeholder) => {
    const onchange = (event) => refilter({ [name]: event.target.value });
    return make("input", {
      name,
      placeholder,
      ariaLabel: `Score ${placeholder}`,
      type: "number",
      step: "any",
      value: state[name] ?? "",
      onchange,
    });
  };
  return [
    menu("Show", "show", shows, state.show, (show) => ({ show, ...NO_CELL })),
    menu("Kind", "kind", [["", "All"], ...about.kinds.map((kind) => [kind, sentence(kind)])], state.kind),
    sizes.length > 0 && menu("Size", "size", [["", "All"], ...sizes], state.size),
    about.scores &&
      make(
        "label",
        {},
        make("span", {}, "Score"),
        make("div", {}, score("low", "from"), score("high", "to")),
      ),
    menu("Order", "sort", about.scores ? sorts : sorts.filter(([sort]) => sort !== "largest"), state.sort),
  ];
}

function menu(label, name, options, value = "", changes = (value) => ({ [name]: value })) {
  const select = make(
    "select",
    { name },
    options.map(([value, text]) => make("option", { value }, text)),
  );
  Object.assign(select, { value, onchange: () => refilter(changes(select.value)) });
  return make("label", {}, make("span", {}, label), select);
}

// A menu of names. When there are too many, any can be typed, and the first are suggested.
function names(label, name, all, value = "", changes, fewest = 2) {
  if (all.length < fewest) return null;
  if (all.length <= MOST_IN_MENU) {
    const field = menu(
      label,
      name,
      [["", "All"], ...all.map((text) => [text, ending(text, 40)])],
      value,
      changes,
    );
    field.lastChild.className = "names"; // where keys search the names, and mark nothing
    return field;
  }
  const suggestions = make("datalist", { id: `names-${encodeURIComponent(name)}` });
  const input = make("input", { name, value, placeholder: `All ${count(all.length)}`, type: "search" });
  input.setAttribute("list", suggestions.id);
  input.onfocus = input.oninput = () =>
    fill(
      suggestions,
      all
        .filter((text) => text.includes(input.value))
        .slice(0, 50)
        .map((value) => make("option", { value })),
    );
  input.onchange = () => refilter(changes(input.value));
  return make("label", {}, make("span", {}, label), input, suggestions);
}

// The matrix is that of the whole run, so choosing a cell lifts every other filter.
function showConfusion(confusion, state) {
  byId("confusion").hidden = !confusion;
  byId("confusion").ontoggle = () => showConfusion(confusion, state);
  if (!confusion || !byId("confusion").open) return;
  const { labels, counts } = confusion;
  const cell = (number, row, column) => {
    const others = Object.fromEntries(["threshold", ...FILTERS].map((key) => [key, null]));
    const onclick = () => refilter({ ...others, true: row, predicted: column });
    const title = `${labels[row]}, predicted as ${labels[column]}`;
    const isListed = number > 0 && Math.min(row, column) < labels.length - 1; // empty land is not
    const button = isListed && make("button", { name: `${row},${column}`, title, onclick }, count(number));
    if (button)
      button.setAttribute("aria-pressed", state.true === `${row}` && state.predicted === `${column}`);
    return make("td", {}, button || (number ? count(number) : "·"));
  };
  const head = make(
    "tr",
    {},
    make("th", {}, "truth ↓ predicted →"),
    labels.map((label) => make("th", {}, label)),
  );
  const rows = counts.map((numbers, row) =>
    make(
      "tr",
      {},
      make("th", {}, labels[row]),
      numbers.map((n, at) => cell(n, row, at)),
    ),
  );
  fill(byId("confusion").lastElementChild, make("table", {}, head, rows));
}
