// The header: the run, the view, the counts and the threshold.

import { change, read, refilter } from "./address.js";
import { byId, count, fill, make, rate } from "./text.js";

const NO_FILTERS = {
  threshold: null,
  item: null,
  kind: null,
  low: null,
  high: null,
  true: null,
  predicted: null,
};
const range = byId("range");
const box = byId("threshold");
let weighting = ""; // precedes the names of a sample's rates
let points = null; // in the pixel view, the thresholds whose counts the run stored

export function showRun(run, view) {
  const name = run.runs[run.run];
  weighting = run.is_sample ? "unweighted " : "";
  document.title = `${name} · scenescore`;
  Object.assign(byId("title"), { textContent: name, hidden: run.runs.length > 1 });
  const menu = byId("run");
  fill(
    menu,
    run.runs.map((name, value) => make("option", { value }, value ? name : `${name} (baseline)`)),
  );
  Object.assign(menu, { value: run.run, hidden: run.runs.length < 2 });
  menu.onchange = () => {
    // The runs may name their one scene differently.
    const scene = run.scenes.length > 1 ? read().scene : null;
    change({ run: menu.value, threshold: null, item: null, scene });
  };
  const tabs = Object.keys(run.views).map((name) => {
    const others = { show: null, sort: null, size: null, level: null, region: null, class: null };
    const onclick = () => refilter({ ...NO_FILTERS, ...others, view: name });
    return pressed(
      make("button", { name, onclick }, name === "object" ? "Objects" : "Pixels"),
      name === view,
    );
  });
  fill(byId("views"), tabs.length > 1 ? tabs : []);
}

export function showObjectCounts(run, counts) {
  const { scores } = run.views.object;
  points = null;
  byId("slider").hidden = !scores;
  if (scores) {
    const digits = 2 - Math.floor(Math.log10(scores[1] - scores[0]));
    const [min, max] = [Math.floor, Math.ceil].map(
      (round, end) => round(scores[end] * 10 ** digits) / 10 ** digits,
    );
    Object.assign(range, { min, max, step: 10 ** -digits });
    // The run doesn't say what scores under its `min_score` would have matched.
    const least = run.views.object.min_score ?? min;
    showThreshold(Math.max(read().threshold ?? least, least));
    range.oninput = () => moveTo(+range.value > least ? range.value : null);
    box.onchange = () => refilter({ threshold: box.value !== "" && +box.value > least ? box.value : null });
  }
  showCounts(counts, run.has_changes);
}

export function showPixelCounts(run, stored) {
  points = stored;
  byId("slider").hidden = points.length < 2;
  if (!points.length) return fill(byId("counts"));
  const [threshold, tp, fp, fn] = pointAt(read().threshold ?? run.views.pixel.threshold ?? 0.5);
  Object.assign(range, { min: points[0][0], max: points.at(-1)[0], step: "any" });
  showThreshold(threshold);
  range.oninput = () => moveTo(pointAt(range.value)[0]);
  range.onkeydown = (event) => {
    const step = { ArrowLeft: -1, ArrowDown: -1, ArrowRight: 1, ArrowUp: 1 }[event.key];
    if (!step || !points) return;
    event.preventDefault();
    const next = points[points.findIndex((point) => point[0] === threshold) + step];
    if (next) moveTo((range.value = next[0]));
  };
  box.onchange = () => refilter({ threshold: box.value === "" ? null : pointAt(box.value)[0] });
  showCounts({ tp, fp, fn }, false);
  return threshold;
}

function pointAt(threshold) {
  return points.reduce((best, point) =>
    Math.abs(point[0] - threshold) < Math.abs(best[0] - threshold) ? point : best,
  );
}

// One drag is one step of the history.
let isDragging = false;
range.addEventListener("change", () => (isDragging = false));
range.addEventListener("blur", () => (isDragging = false));

function moveTo(threshold) {
  refilter({ threshold }, { replace: isDragging });
  isDragging = true;
}

function showThreshold(threshold) {
  box.value = threshold;
  if (!isDragging) range.value = threshold;
}

function showCounts(counts, hasChanges) {
  const { tp, fp, fn } = counts;
  const names = points
    ? { tp: "right pixels", fp: "false", fn: "missed" }
    : { tp: "matches", fp: "false alarms", fn: "misses" };
  if (hasChanges) Object.assign(names, { gained: "gained", lost: "lost" });
  const buttons = Object.entries(names).map(([name, label]) => {
    const isShown = read().show === name;
    const onclick = () => refilter({ show: isShown ? null : name, kind: null, true: null, predicted: null });
    const metric = [make("b", {}, count(counts[name])), make("span", {}, label)];
    return pressed(make("button", { name, className: `metric ${name}`, onclick }, metric), isShown);
  });
  const rates = Object.entries({ precision: tp / (tp + fp), recall: tp / (tp + fn) }).map(([name, value]) =>
    make("div", { className: `metric ${name}` }, make("b", {}, rate(value)), make("span", {}, weighting + name)),
  );
  fill(byId("counts"), buttons, rates);
}

function pressed(button, isPressed) {
  button.setAttribute("aria-pressed", isPressed);
  return button;
}
