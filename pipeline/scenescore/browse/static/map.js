// The map. Leaflet's plain plane holds the server's coordinates, whose y runs down.

import { change, filters, pixelFilters, read } from "./address.js";
import { POINT_RADIUS, paint, shapesAt, withSize } from "./paint.js";
import { ask, latest, rectangle, url } from "./server.js";
import { OUTCOMES, PIXELS, byId, count, fill, make, sentence } from "./text.js";

const TILE = 256;
const MARGIN = 0.15; // what is drawn beyond the map's edges, so that a short drag shows no gap
const crs = L.extend({}, L.CRS.Simple, { transformation: new L.Transformation(1, 0, 1, 0) });
const zooms = { minZoom: -18, maxZoom: 24 };
const map = L.map("map", { crs, ...zooms, zoomSnap: 0.25, attributionControl: false, fadeAnimation: false });
const canvas = make("canvas");
const overlay = L.svgOverlay(canvas, [
  [0, 0],
  [1, 1],
]).addTo(map);
const backdrop = pictureLayer(1);
const pixels = pictureLayer(2);
let drawing = null; // the server's last answer, and the rectangle that it is for
let scene = { colours: {} }; // what `showMap` was last given
let place = null; // the address's `at` that the map shows
let isMoving = false; // by this code, as opposed to by the user

const corners = ([left, top, right, bottom]) => L.latLngBounds([top, left], [bottom, right]);

function pictureLayer(zIndex) {
  const layer = L.gridLayer({ ...zooms, zIndex, tileSize: TILE, updateWhenZooming: false, keepBuffer: 1 });
  layer.createTile = ({ x, y, z }, done) => {
    const side = TILE / 2 ** z;
    const box = rectangle([x * side, y * side, (x + 1) * side, (y + 1) * side]);
    const tile = make("canvas", { width: TILE, height: TILE, loading: new AbortController() });
    tile.dataset.source = url("picture", { ...layer.values, ...box, early: true });
    // A picture that fails leaves a gap. The page's other questions report a server that has stopped.
    loadTile(tile, done).catch(() => {});
    return tile;
  };
  layer.on("tileunload", ({ tile }) => tile.loading.abort());
  layer.show = (values) => {
    if (JSON.stringify(values) === JSON.stringify(layer.values)) return;
    layer.values = values;
    if (values) layer.addTo(map).redraw();
    else layer.remove();
  };
  return layer;
}

// A picture that takes long comes in stages, and those that follow the first take turns. That leaves the
// browser's few connections free for the page's other questions.
let turn = Promise.resolve();

async function loadTile(tile, done) {
  async function isUnfinished() {
    const response = await fetch(tile.dataset.source, { signal: tile.loading.signal });
    const picture = await createImageBitmap(await response.blob());
    tile.getContext("2d").clearRect(0, 0, TILE, TILE);
    tile.getContext("2d").drawImage(picture, 0, 0);
    return response.status === 202;
  }

  let hasMore = await isUnfinished();
  if (!tile.loading.signal.aborted) done(null, tile);
  while (hasMore) hasMore = await (turn = turn.then(isUnfinished).catch(() => false));
}

const fetchDrawing = latest("drawing", (answer, values) => {
  drawing = { ...answer, ...values };
  const radius = (POINT_RADIUS * (values.right - values.left)) / values.width;
  for (const shape of drawing.shapes ?? []) shape.rings = withSize(shape.rings, radius);
  fill(
    byId("remarks"),
    answer.remarks.map((remark) => make("li", {}, remark)),
  );
  byId("remarks").hidden = !answer.remarks.length;
  repaint();
});

// `now` has the colours, the backdrop's layer, the pixel view's threshold and the chosen object. Its `changes` and
// `attempt` change whenever the server would answer the same question differently.
export async function showMap(now) {
  scene = now;
  const { at, run } = read();
  if (!at) {
    const box = now.chosen?.box ?? (await ask("extent", filters())) ?? [0, 0, TILE, TILE];
    const hidden = Math.max(
      byId("stage").getBoundingClientRect().bottom - byId("details").getBoundingClientRect().top,
      0,
    );
    const options = { animate: false, paddingBottomRight: [0, now.chosen ? hidden : 0] };
    const margin = now.chosen?.outcome && map.getSize().x > 600 ? 0.3 : 0.02;
    move(() => map.fitBounds(corners(box).pad(margin), options));
    return remember();
  }
  if (at !== place) {
    const [x, y, zoom] = at.split(",").map((text) => +text || 0);
    move(() => map.setView([y ?? 0, x], zoom ?? 0, { animate: false }));
    place = at;
  }
  backdrop.show(now.layer && { run, layer: now.layer, scene: read().scene, front: now.front });
  const bounds = map.getBounds().pad(MARGIN);
  const box = rectangle([bounds.getWest(), bounds.getSouth(), bounds.getEast(), bounds.getNorth()]);
  const width = Math.round(map.getSize().x * (1 + 2 * MARGIN));
  await fetchDrawing({ ...filters(), ...box, width, changes: now.changes, attempt: now.attempt });
  repaint();
}

function move(go) {
  isMoving = true;
  map.invalidateSize({ animate: false });
  go();
  isMoving = false;
}

function remember() {
  const { lng, lat } = map.getCenter();
  const digits = Math.max(Math.ceil(map.getZoom() * Math.log10(2)) + 1, 0);
  place = `${lng.toFixed(digits)},${lat.toFixed(digits)},${map.getZoom()}`;
  return change({ at: place }, { replace: true });
}

function repaint() {
  if (!drawing) return;
  const state = read();
  const isOn = byId("outlines").ariaPressed === "true";
  const values = {
    run: state.run,
    layer: "pixels",
    threshold: scene.threshold,
    scene: state.scene,
    ...pixelFilters(),
  };
  pixels.show(isOn && drawing.pixels && scene.threshold != null ? values : null);
  const isFiltered = ["region", "class", "size", "show", "kind", "low", "high", "true"].some(
    (key) => key in state,
  );
  const most = paint(canvas, drawing, { ...scene, isOn, isFiltered });
  overlay.setBounds(corners([drawing.left, drawing.top, drawing.right, drawing.bottom]));
  byId("map").dataset.drawn = drawing.shapes ? "shapes" : drawing.heat ? "heat" : "pixels";

  const swatch = (name, text) => make("span", { className: `swatch ${name}` }, text);
  const inHeat = (_, layer) => drawing.heat?.cells.some((cell) => cell[2 + layer]) ?? true;
  const ofCell = state.true === state.predicted ? "tp" : +state.predicted === scene.classes ? "fn" : "fp";
  const inCell = (name) => !("true" in state) || name === ofCell;
  const keys = drawing.shapes ? ["tp", "found", "fp", "fn"] : ["tp", "fp", "fn"].filter(inHeat).filter(inCell);
  const names = scene.threshold == null ? { ...OUTCOMES, found: "Matched label" } : { ...PIXELS };
  // The heat map has three colours, whatever it is of.
  if (drawing.heat && ["gained", "lost", "ignored"].includes(state.show))
    names.tp = names.fn = sentence(state.show);
  if (scene.threshold != null && "true" in state) names.tp = names.fp = names.fn = "In the matrix's cell";
  const note =
    drawing.heat &&
    make("span", {}, `Up to ${scene.threshold == null ? "" : "about "}${count(most)} in a cell`);
  fill(
    byId("legend"),
    keys.map((name) => swatch(name, names[name])),
    note,
  );
  showScale(...drawing.scale);
}

function showScale(lengthOfUnit, unit) {
  const perPixel = lengthOfUnit / 2 ** map.getZoom();
  const power = 10 ** Math.floor(Math.log10(perPixel * 110));
  const length = [5, 2, 1].map((first) => first * power).find((length) => length <= perPixel * 110);
  byId("scale").hidden = !length;
  if (!length) return;
  byId("scale").style.width = `${length / perPixel}px`;
  byId("scale").textContent =
    unit === "m" && length >= 1000 ? `${count(length / 1000)} km` : `${count(length)} ${unit}`;
}

export function toggleOutlines() {
  byId("outlines").ariaPressed = byId("outlines").ariaPressed !== "true";
  repaint();
}

export const fit = () => change({ at: null, item: null });

byId("outlines").onclick = toggleOutlines;
byId("fit").onclick = fit;
map.on("moveend", () => isMoving || remember());
map.on("mousemove", ({ latlng }) =>
  byId("map").classList.toggle("pointing", shapesAt(drawing, latlng.lng, latlng.lat).length > 0),
);
map.on("click", ({ latlng }) => {
  if (drawing?.heat) return map.setView(latlng, map.getZoom() + 2);
  // Each further click goes to the next of the shapes that overlap there.
  const items = shapesAt(drawing, latlng.lng, latlng.lat).map((shape) => shape.item);
  const item = items[(items.indexOf(read().item) + 1) % items.length];
  if (item || read().item) change({ item });
});
