// Drawing the server's answer on a canvas: scenes' frames, and outlines or a heat map.

import { ending } from "./text.js";

export const POINT_RADIUS = 8; // in pixels of the screen
const ORDER = ["ignored", "found", "tp", "fn", "fp"]; // from the bottom to the top
const BADGES = { model: "M", label: "L", unsure: "?" };

// Returns the most that a cell of the heat map holds.
export function paint(canvas, drawing, look) {
  const zoom = drawing.width / (drawing.right - drawing.left);
  const density = Math.min(devicePixelRatio, 2);
  canvas.width = drawing.width * density;
  canvas.height = (drawing.bottom - drawing.top) * zoom * density;
  const pen = canvas.getContext("2d");
  pen.scale(density, density);
  pen.lineJoin = "round";
  pen.font = "600 11px system-ui, sans-serif";
  const toScreen = (x, y) => [(x - drawing.left) * zoom, (y - drawing.top) * zoom];
  if (look.isOn && drawing.shapes) paintShapes(pen, drawing.shapes, toScreen, look);
  const most = drawing.heat && paintHeat(look.isOn && pen, drawing.heat, toScreen, look.colours);
  paintFrames(pen, drawing.frames, toScreen, "#ffffff38");
  // A place of the pixel view has no outline, and nor has an object on the heat map.
  if (look.chosen && !drawing.shapes) paintFrames(pen, [["", look.chosen.box]], toScreen, "#ffffff");
  return most;
}

// A point comes as a ring whose vertices coincide, and is drawn as a diamond.
export function withSize(rings, radius) {
  const [x, y] = rings[0] ?? [];
  if (rings.length !== 1 || rings[0].some((value, at) => value !== (at % 2 ? y : x))) return rings;
  return [[x - radius, y, x, y - radius, x + radius, y, x, y + radius, x - radius, y]];
}

function paintFrames(pen, frames, toScreen, colour) {
  Object.assign(pen, {
    strokeStyle: colour,
    lineWidth: 1,
    fillStyle: "#ffffff",
    textAlign: "left",
    shadowColor: "#000000",
    shadowBlur: 3,
  });
  for (const [name, [left, top, right, bottom]] of frames) {
    const [[x, y], [toX, toY]] = [toScreen(left, top), toScreen(right, bottom)];
    pen.strokeRect(x, y, toX - x, toY - y);
    if (toX - x > 130 && frames.length > 1)
      pen.fillText(ending(name, Math.floor((toX - x) / 7.5)), x + 4, y + 13);
  }
}

function paintShapes(pen, shapes, toScreen, { colours, chosen, isFiltered }) {
  const colour = { ...colours, found: "#ffffff", ignored: "#a8b0ba" };
  const isChosen = (shape) => shape.item === chosen?.item;
  const isPartner = (shape) => shape.item === chosen?.partner?.item;
  const rank = (shape) => ORDER.indexOf(shape.outcome) + 10 * isPartner(shape) + 20 * isChosen(shape);
  for (const shape of shapes.toSorted((a, b) => rank(a) - rank(b))) {
    const path = new Path2D();
    let [left, top, right] = [Infinity, Infinity, -Infinity];
    for (const ring of shape.rings) {
      for (let at = 0; at < ring.length; at += 2) {
        const [x, y] = toScreen(ring[at], ring[at + 1]);
        path[at ? "lineTo" : "moveTo"](x, y);
        [left, top, right] = [Math.min(left, x), Math.min(top, y), Math.max(right, x)];
      }
      path.closePath();
    }
    const isSmall = right - left < 14;
    const isPlain = shape.outcome === "found" || shape.outcome === "ignored";
    const width = isChosen(shape) ? 3 : isPlain || isSmall ? 1 : 2;
    pen.globalAlpha = isFiltered && !shape.listed && rank(shape) < 10 ? 0.5 : 1;
    // Up close an outline stays empty, since the roof inside it is what a reviewer judges.
    if (!isPlain && right - left < 60) {
      pen.fillStyle = colour[shape.outcome] + (isSmall ? "90" : "28");
      pen.fill(path, "evenodd");
    }
    if (!isSmall || isChosen(shape))
      stroke(pen, path, isChosen(shape) ? "#ffffff" : "#00000070", width + 2.5);
    pen.setLineDash(shape.outcome === "ignored" || isPartner(shape) ? [6, 4] : []);
    stroke(pen, path, colour[shape.outcome] + (isSmall && isPlain ? "70" : ""), width);
    pen.setLineDash([]);
    if (shape.verdict) paintBadge(pen, BADGES[shape.verdict], right, top);
  }
  pen.globalAlpha = 1;
}

function stroke(pen, path, colour, width) {
  Object.assign(pen, { strokeStyle: colour, lineWidth: width }).stroke(path);
}

function paintBadge(pen, letter, x, y) {
  pen.beginPath();
  pen.arc(x, y, 8, 0, 2 * Math.PI);
  Object.assign(pen, { fillStyle: "#ffffff" }).fill();
  Object.assign(pen, { fillStyle: "#1b1f24", textAlign: "center" }).fillText(letter, x, y + 4);
}

// A cell's colour mixes those of its outcomes, and it is more solid the more it holds.
function paintHeat(pen, { side, cells }, toScreen, colours) {
  const channels = ["tp", "fp", "fn"].map((name) =>
    [1, 3, 5].map((at) => parseInt(colours[name].slice(at, at + 2), 16)),
  );
  const most = cells.reduce((most, [, , tp, fp, fn]) => Math.max(most, tp + fp + fn), 0);
  for (const [column, row, ...counts] of pen ? cells : []) {
    const total = counts[0] + counts[1] + counts[2];
    const mixed = [0, 1, 2].map((channel) =>
      counts.reduce((sum, n, layer) => sum + (n / total) * channels[layer][channel], 0),
    );
    pen.fillStyle = `rgb(${mixed.join(" ")} / ${0.15 + 0.8 * (total / most) ** 0.7})`;
    const [x, y] = toScreen(column * side, row * side).map(Math.round);
    const [toX, toY] = toScreen((column + 1) * side, (row + 1) * side).map(Math.round);
    pen.fillRect(x, y, toX - x, toY - y);
  }
  return most;
}

// The shapes that hold a point: errors first, and then the smallest.
export function shapesAt(drawing, x, y) {
  const isError = (shape) => shape.outcome === "fp" || shape.outcome === "fn";
  const hits = (drawing?.shapes ?? []).filter((shape) => holds(shape.rings, x, y));
  return hits.sort((a, b) => isError(b) - isError(a) || size(a.rings[0]) - size(b.rings[0]));
}

function holds(rings, x, y) {
  let isInside = false;
  for (const ring of rings) {
    for (let at = 0; at + 3 < ring.length; at += 2) {
      const [y0, y1] = [ring[at + 1], ring[at + 3]];
      if (y0 > y !== y1 > y && x < ring[at] + ((y - y0) / (y1 - y0)) * (ring[at + 2] - ring[at]))
        isInside = !isInside;
    }
  }
  return isInside;
}

function size(ring) {
  let twice = 0;
  for (let at = 0; at + 3 < ring.length; at += 2)
    twice += (ring[at + 2] - ring[at]) * (ring[at + 3] + ring[at + 1] - 2 * ring[1]);
  return Math.abs(twice);
}
