// Keeps the page in step with its address, and answers the keyboard.

import { change, encode, filters, onChange, read } from "./address.js";
import { showObjectCounts, showPixelCounts, showRun } from "./counts.js";
import { copyCoordinate, showDetails } from "./details.js";
import { showFilters } from "./filters.js";
import { showChosenCard, showGallery, step } from "./gallery.js";
import { fit, showMap, toggleOutlines } from "./map.js";
import { inTurn, mark, showReview } from "./review.js";
import { changes, latest } from "./server.js";
import { byId, fill, make } from "./text.js";

const LAYERS = { image: "Imagery", scores: "Scores", none: "No backdrop" };
const KEYS = {
  j: () => inTurn(() => step(1)),
  k: () => inTurn(() => step(-1)),
  1: () => mark("model"),
  2: () => mark("label"),
  3: () => mark("unsure"),
  0: () => mark(null),
  h: toggleOutlines,
  c: copyCoordinate,
  f: fit,
  escape: () => change({ item: null }),
};
let run, chosen, threshold, controls;
let attempt = 0; // at the run's description, which lacks the layers until the inputs are found
let updates = 0; // under way

const view = () => (read().view in run.views ? read().view : Object.keys(run.views)[0]);

function layer() {
  const wanted = read().layer;
  return wanted === "none" ? null : run.layers?.includes(wanted) ? wanted : run.layers?.[0];
}

const fetchRun = latest("run", (answer) => {
  // The map stays where it is when the runs are swapped, unless they lay out their scenes differently.
  if (run && run.layout !== answer.layout) change({ at: null }, { replace: true });
  run = answer;
  for (const [name, colour] of Object.entries(run.colours))
    document.body.style.setProperty(`--${name}`, colour);
  if (!run.layers) setTimeout(() => update((attempt += 1)));
});

const fetchListing = latest("listing", (listing) => {
  threshold = null;
  if (listing.points) threshold = showPixelCounts(run, listing.points);
  else showObjectCounts(run, listing.counts);
  // Pictures that were asked for before the inputs are found would hold up every other question.
  const look = run.layers ? { layer: layer(), threshold } : {};
  showGallery(run, listing.points ? "pixel" : "object", listing, look);
  showReview(run, listing);
});

const fetchChosen = latest("item", (answer) => (chosen = answer));

function showControls() {
  // They are left alone otherwise, so that an open menu stays open.
  const key = encode({
    ...filters(),
    threshold: null,
    sort: read().sort,
    layer: layer(),
    layers: run.layers,
  });
  if (key === controls) return;
  controls = key;
  showRun(run, view());
  showFilters(run, view());
  const options = [...(run.layers ?? []), "none"].map((value) =>
    make("option", { value }, run.layers ? LAYERS[value] : "Finding imagery…"),
  );
  fill(byId("layer"), options);
  Object.assign(byId("layer"), { value: layer() ?? "none", hidden: run.layers?.length === 0 });
  byId("outlines").textContent = view() === "pixel" ? "Errors" : "Outlines";
}

async function update() {
  document.body.ariaBusy = ++updates > 0;
  try {
    await fetchRun({ run: read().run, attempt });
    showControls();
    const { item, sort, page } = read();
    const listing = fetchListing({ ...filters(), sort, page, changes, look: layer(), attempt });
    await Promise.all([listing, item && fetchChosen({ ...filters(), item, changes })]);
    const shown = read().item ? chosen : null;
    showDetails(run, shown);
    showChosenCard();
    byId("error").hidden = true;
    await showMap({
      colours: run.colours,
      layer: layer(),
      threshold,
      classes: run.views[view()].classes.length,
      chosen: shown,
      front: shown?.scene,
      changes,
      attempt,
    });
  } catch (error) {
    showError(error);
  } finally {
    document.body.ariaBusy = --updates > 0;
  }
}

function showError(error) {
  byId("error").firstElementChild.textContent = error.message;
  byId("error").hidden = false;
}

addEventListener("error", (event) => showError(event.error ?? event));
addEventListener("unhandledrejection", (event) => showError(event.reason));
addEventListener("keydown", (event) => {
  const action = KEYS[event.key.toLowerCase()];
  const isTyping = event.target.matches("input:not([type=range]), select.names");
  // A key that is held down must not mark objects that nobody has looked at.
  const isHeld = event.repeat && !"jk".includes(event.key);
  if (!action || isTyping || isHeld || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  action();
});
byId("layer").onchange = (event) => change({ layer: event.target.value });
onChange(update);
update();
