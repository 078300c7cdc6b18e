// A page of cards, each a small picture of one error.

import { change, filters, pixelFilters, read } from "./address.js";
import { withSize } from "./paint.js";
import { ask, rectangle, save, url } from "./server.js";
import {
  OUTCOMES,
  VERDICTS,
  area,
  byId,
  count,
  ending,
  fill,
  floored,
  make,
  makeSvg,
  pixelCounts,
  sentence,
  words,
} from "./text.js";

const NOUNS = {
  fp: ["false alarm", "false alarms"],
  fn: ["miss", "misses"],
  tp: ["match", "matches"],
  gained: ["building gained", "buildings gained"],
  lost: ["building lost", "buildings lost"],
  marked: ["marked error", "marked errors"],
  ignored: ["ignored object", "ignored objects"],
};
const AT_ONCE = 2; // cards that load their outlines together, which leaves the map some connections
const isWide = matchMedia("(min-width: 801px)");
let items = [];
let [total, pages, perPage] = [0, 1, 1];
let pictures = new Map(); // by what they show, so that a card which stays doesn't flicker
let waiting = [];
let loaders = 0;

const page = () => +(read().page ?? 0);
byId("earlier").onclick = () => turnTo(Math.min(page(), pages) - 1);
byId("later").onclick = () => turnTo(page() + 1);

function turnTo(number) {
  byId("gallery").scrollIntoView({ block: "nearest" });
  return change({ page: number || null });
}

// `look` has the backdrop's layer and, in the pixel view, the threshold.
export function showGallery(run, view, listing, look) {
  const state = read();
  items = listing.items;
  [total, pages, perPage] = [listing.total, Math.max(Math.ceil(listing.total / run.page), 1), run.page];
  const nouns =
    view === "pixel" ? ["place", "places"] : "true" in state ? ["object", "objects"] : NOUNS[state.show];
  const order = view === "pixel" ? `, counted at ${run.views.pixel.threshold}` : "";
  byId("total").textContent =
    `${count(listing.total)} ${(nouns ?? ["error", "errors"])[+(listing.total !== 1)]}${order}`;
  showNote(listing);
  byId("page").textContent = `${count(page() + 1)} / ${count(pages)}`;
  byId("earlier").disabled = page() === 0;
  byId("later").disabled = page() + 1 >= pages;

  const earlier = pictures;
  pictures = new Map();
  const cards = items.map((item) => {
    const key = JSON.stringify([run.run, item.item, look, state.threshold, pixelFilters()]);
    pictures.set(key, earlier.get(key) ?? picture(item, look));
    const mark =
      item.verdict && make("span", { className: `verdict ${item.verdict}` }, VERDICTS[item.verdict]);
    const scene = run.scenes.length > 1 && make("span", { title: item.scene }, ending(item.scene, 17));
    const properties = {
      name: item.item,
      className: `card ${item.outcome ?? ""}`,
      onclick: () => choose(item),
    };
    return make("button", properties, pictures.get(key), caption(run, item), scene, mark);
  });
  fill(byId("gallery"), cards);
  while (loaders < AT_ONCE && waiting.length) loadOutlines();
}

// The pixel view reads tiles again to cut the large ones, and to tell their classes apart.
function showNote({ unsearched, unreadable, remark }) {
  const tiles = (number) => `${count(number)} ${number === 1 ? "tile" : "tiles"}`;
  const state = read();
  const whole = "region" in state ? "listed whole or, on the border, left out" : "listed whole";
  const effect = "true" in state || "class" in state ? "left out" : whole;
  async function onclick(event) {
    event.target.disabled = true;
    await save("search", filters());
    await change({}, { replace: true });
  }
  fill(
    byId("note"),
    remark,
    unsearched && `Not searched yet, and ${effect}: ${tiles(unsearched)}. `,
    unsearched && make("button", { name: "search", className: "link", onclick }, "Search more"),
    unreadable && ` Not readable now, and ${effect}: ${tiles(unreadable)}.`,
  );
  byId("note").hidden = !unsearched && !unreadable && !remark;
}

export function showChosenCard() {
  for (const card of byId("gallery").children) {
    const isChosen = card.name === read().item;
    if (isChosen && card.ariaCurrent !== "true" && isWide.matches) card.scrollIntoView({ block: "nearest" });
    card.ariaCurrent = isChosen;
  }
}

export const itemsOnPage = () => items;

export function placeInList(name) {
  const at = items.findIndex(({ item }) => item === name);
  return at < 0 ? "" : `${count(page() * perPage + at + 1)} of ${count(total)}`;
}

export function choose(item, options) {
  if (!isWide.matches) byId("stage").scrollIntoView();
  return change({ item: item.item, at: null }, options);
}

// Go to the next card or to the one before, across pages. `from` stands in if the chosen one has left the list.
export async function step(by, from = -1) {
  const at = items.findIndex(({ item }) => item === read().item);
  let next = items[at < 0 ? Math.max(from, 0) : at + by];
  if (!next && page() + by >= 0 && page() + by < pages) {
    await change({ page: page() + by || null }, { replace: true });
    next = items.at(by > 0 ? 0 : -1);
  }
  if (next) await choose(next, { replace: true });
  if (byId("gallery").contains(document.activeElement))
    byId("gallery").querySelector("[aria-current=true]")?.focus();
}

function caption(run, item) {
  if (item.counts) {
    const names = read().show === "tp" ? ["tp"] : ["fp", "fn"];
    return pixelCounts(item.counts, names).map(([word, number]) => make("b", {}, `${number} ${word}`));
  }
  const { unit, classes } = run.views.object;
  const title =
    item.change && ["gained", "lost"].includes(read().show) ? sentence(item.change) : OUTCOMES[item.outcome];
  const score = item.score != null && make("i", {}, floored(item.score, 2));
  const facts = [item.kind && item.kind !== "missed" && words(item.kind), classes.length > 1 && item.class].filter(Boolean);
  const size = item.area != null && make("span", { className: "area" }, area(item.area, unit));
  return [make("b", {}, title, score), size, ...facts.map((fact) => make("span", {}, fact))];
}

function picture(item, { layer, threshold }) {
  const state = read();
  const place = { run: state.run, ...rectangle(item.box), scene: item.scene };
  const layers = [
    layer && { layer },
    threshold != null && { layer: "pixels", threshold, ...pixelFilters() },
  ];
  const images = layers
    .filter(Boolean)
    .map((values) => make("img", { alt: "", loading: "lazy", src: url("picture", { ...place, ...values }) }));
  const frame = make("div", { className: "picture" }, images);
  if (!item.counts) waiting.push({ frame, item, values: { ...filters(), item: item.item } });
  return frame;
}

async function loadOutlines() {
  loaders += 1;
  try {
    while (waiting.length) {
      const { frame, item, values } = waiting.shift();
      if (frame.isConnected) frame.append(outlines(item, (await ask("item", values)).shapes));
    }
  } finally {
    loaders -= 1;
  }
}

function outlines({ item, box: [left, top, right] }, shapes) {
  const svg = makeSvg("svg", { viewBox: "0 0 100 100" });
  const zoom = 100 / (right - left);
  for (const shape of shapes.toSorted((a, b) => (a.item === item) - (b.item === item))) {
    const d = withSize(shape.rings, 4 / zoom).map(
      (ring) => `M${ring.map((value, at) => ((value - (at % 2 ? top : left)) * zoom).toFixed(1)).join(" ")}Z`,
    );
    svg.append(
      makeSvg("path", { d: d.join(""), class: `${shape.outcome} ${shape.item === item ? "subject" : ""}` }),
    );
  }
  return svg;
}
