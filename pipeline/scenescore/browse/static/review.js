// Marking errors, and the rates that the marks correct.

import { change, filters, read } from "./address.js";
import { choose, itemsOnPage, step } from "./gallery.js";
import { save, url } from "./server.js";
import { byId, count, fill, make, rate } from "./text.js";

let queue = Promise.resolve();
let progress = null;

// Keys may come faster than the server answers. Each waits for the one before, so it acts on the right object.
export function inTurn(action) {
  queue = queue.then(action).catch(reportError);
}

export function mark(verdict) {
  return inTurn(async () => {
    const { item, sort } = read();
    if (!byId("details").querySelector(".verdicts")) return;
    const position = itemsOnPage().findIndex((card) => card.item === item);
    await save("mark", { ...filters(), item, sort, verdict });
    // An object that was picked on the map has no next one.
    if (verdict && position >= 0) await step(1, position);
    await change({}, { replace: true });
  });
}

export function showReview(run, listing) {
  progress = listing.review;
  byId("review").hidden = !progress;
  if (!progress) return;
  const { marks, samples } = progress;
  const { model = 0, label = 0, unsure = 0 } = marks;
  const total = model + label + unsure;
  byId("progress").textContent = total
    ? `model wrong ${count(model)} · label wrong ${count(label)} · unsure ${count(unsure)}`
    : "and correct for wrong labels";
  byId("export").href = url("marks.geojson", { run: read().run, threshold: read().threshold });
  byId("export").hidden = !listing.has_marks;
  byId("sample").onclick = () => inTurn(() => startSample(run));

  const size = ({ model, label, unsure }) => model + label + unsure;
  const rates = ["precision", "recall"].map((name) => {
    const [estimate, low, high] = progress[name] ?? [];
    const interval = progress[name] ? `95%: ${rate(low)} to ${rate(high)}` : "needs more marks";
    return make(
      "div",
      { className: `metric ${name}` },
      make("span", {}, `corrected ${run.is_sample ? "unweighted " : ""}${name}`),
      make("b", {}, rate(estimate)),
      make("span", {}, interval),
    );
  });
  const [alarms, misses] = [samples.fp, samples.fn].map(
    (sample) => `${count(size(sample))} of ${count(sample.errors)}`,
  );
  const basis = make(
    "p",
    { className: "soft" },
    `From a random ${alarms} false alarms and ${misses} misses.`,
  );
  fill(byId("corrected"), size(samples.fp) + size(samples.fn) ? [...rates, basis] : []);
}

// Go to the first error in the random order that has no mark from that order.
async function startSample(run) {
  await change({
    sort: "random",
    show: null,
    kind: null,
    low: null,
    high: null,
    true: null,
    predicted: null,
    page: null,
  });
  const { next } = progress;
  await change({ page: Math.floor(next / run.page) || null }, { replace: true });
  const item = itemsOnPage()[next % run.page];
  if (item) await choose(item, { replace: true });
}
