// Each scene's errors by cell. One colour scale serves all the scenes.

function placed(node, shares) {
  for (const [side, share] of Object.entries(shares)) node.style[side] = `${100 * share}%`;
  return node;
}

const MEASURES = {
  all: { label: "all", count: (panel, cell) => panel.fp[cell] + panel.fn[cell], colour: "#4b2a85" },
  fp: { label: "false alarms", count: (panel, cell) => panel.fp[cell], colour: "#a84400" },
  fn: { label: "misses", count: (panel, cell) => panel.fn[cell], colour: "#8a6a00" },
};
const MAP_SIDE = 480;

function cellsOf({ rows, cols }) {
  const across = cols.slice(1).map((right, i) => [cols[i], right - cols[i]]);
  const down = rows.slice(1).map((bottom, i) => [rows[i], bottom - rows[i]]);
  return down.flatMap(([y, height]) => across.map(([x, width]) => ({ x, y, width, height })));
}

const errorsText = (fp, fn) => `${number(fp)} false, ${number(fn)} missed`;

// The latitude and longitude at shares of a map's width and height, between the points of its lattice.
function degreesAt(lattice, x, y) {
  const between = (points, share) => {
    const at = share * (points.length - 1);
    const first = Math.min(Math.floor(at), points.length - 2);
    return points[first].map((value, axis) => value + (at - first) * (points[first + 1][axis] - value));
  };
  const [longitude, latitude] = between(lattice.map((row) => between(row, x)), y);
  return `${latitude.toFixed(5)}, ${(((longitude + 540) % 360) - 180).toFixed(5)}`;
}

// One scene's map, with a cursor that follows the pointer, a tap or the arrow keys.
function mapFigure(panel, inPixels, gallery) {
  const [width, height, across] = [panel.cols.at(-1), panel.rows.at(-1), panel.cols.length - 1];
  const zoom = MAP_SIDE / Math.max(width, height);
  const canvas = html("canvas", {
    width: Math.ceil(width * zoom),
    height: Math.ceil(height * zoom),
    tabindex: 0,
    role: "application",
    "aria-label": `Errors by cell in ${panel.scene}. The arrow keys move from cell to cell.`,
  });
  const total = (counts) => counts.reduce((sum, count) => sum + count, 0);
  const [whole, cells] = [errorsText(...(panel.exact_totals ?? [total(panel.fp), total(panel.fn)])), cellsOf(panel)];
  const [counts, place] = [html("span", { class: "counts" }, whole), html("span", { class: "hint place" }, panel.cell)];
  const cursor = html("i", { class: "cursor", hidden: "" });
  let at = null;

  function select(wanted) {
    at = wanted;
    cursor.hidden = at === null;
    if (at === null) return ([counts.textContent, place.textContent] = [whole, panel.cell]);
    const cell = cells[at];
    const [x, y] = [cell.x + cell.width / 2, cell.y + cell.height / 2];
    placed(cursor, { left: cell.x / width, top: cell.y / height, width: cell.width / width, height: cell.height / height });
    counts.textContent = (panel.exact_totals ? "about " : "") + errorsText(panel.fp[at], panel.fn[at]);
    const pixel = inPixels ? `row ${number(Math.floor(y))}, column ${number(Math.floor(x))}` : "in this cell";
    place.textContent = panel.degrees ? degreesAt(panel.degrees, x / width, y / height) : pixel;
  }

  function follow(event) {
    const [x, y] = [(event.offsetX / canvas.clientWidth) * width, (event.offsetY / canvas.clientHeight) * height];
    const under = cells.findIndex((cell) => x < cell.x + cell.width && y < cell.y + cell.height);
    if (under >= 0) select(under);
  }

  function step(event) {
    if (event.key === "Escape") select(null);
    const move = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key];
    if (!move) return;
    event.preventDefault();
    const errors = cells.map((_, cell) => MEASURES.all.count(panel, cell));
    if (at === null) return select(errors.indexOf(Math.max(...errors)));
    const [column, row] = [(at % across) + move[0], Math.floor(at / across) + move[1]];
    if (column >= 0 && column < across && cells[row * across]) select(row * across + column);
  }

  // A cell that was clicked or tapped stays, so that its place can be copied.
  const isHeld = () => document.activeElement === canvas;
  filled(canvas, {
    onclick: follow,
    onkeydown: step,
    onpointermove: (event) => isHeld() || follow(event),
    onpointerleave: (event) => isHeld() || event.pointerType === "touch" || select(null),
  });
  const tags = panel.marks.map(([side, position, left, top]) => {
    const chip = gallery.querySelectorAll(`[data-side=${side}] .chip`)[position];
    const attributes = { class: "tag", title: "Enlarge this chip", onclick: () => enlarge(chip) };
    return placed(html("button", attributes, chip.dataset.tag), { left, top });
  });
  const [share, length] = panel.scale;
  const bar = html("div", { class: "scale-bar hint" }, placed(html("i"), { width: share }), length);
  const drawing = html("div", { class: "drawing" }, html("div", {}, canvas, cursor, ...tags), bar);
  const caption = html("figcaption", { "aria-live": "polite" }, html("b", { class: "scene" }, panel.scene), counts, place);
  return { panel, cells, canvas, zoom, figure: html("figure", { class: "panel" }, drawing, caption) };
}

// Returns a function that makes another map of a scene, if the page has one.
function errorMap(card, panels, inPixels, gallery) {
  const maps = panels.map((panel) => mapFigure(panel, inPixels, gallery));
  card.querySelector(".panels").append(...maps.map((map) => map.figure));
  card.querySelector(".panels").classList.add(panels.length === 1 ? "one" : panels.length > 4 ? "many" : "some");

  // The square root keeps a few errors visible beside many.
  function fill(canvas, colour, share, ...box) {
    const pen = Object.assign(canvas.getContext("2d"), { fillStyle: colour, globalAlpha: Math.sqrt(share) });
    pen.clearRect(...box);
    pen.fillRect(...box);
  }

  // Returns the highest density, which has the full colour.
  function paint(painted, { count, colour }) {
    const densities = ({ panel, cells }) => cells.map((cell, i) => count(panel, i) / (cell.width * cell.height));
    const most = Math.max(...maps.map((map) => Math.max(...densities(map))));
    for (const map of painted) {
      const values = densities(map);
      map.cells.forEach(({ x, y, width, height }, i) => {
        const [left, top, right, bottom] = [x, y, x + width, y + height].map((edge) => Math.round(edge * map.zoom));
        fill(map.canvas, colour, values[i] / (most || 1), left, top, right - left, bottom - top);
      });
    }
    return most;
  }

  tabs(card.querySelector(".tabs"), Object.values(MEASURES).map((measure) => [measure, measure.label]), (measure) => {
    const most = paint(maps, measure);
    const scale = html("canvas", { class: "scale", width: 100, height: 1 });
    for (let x = 0; x < 100; x++) fill(scale, measure.colour, x / 99, x, 0, 1, 1);
    const top = inPixels ? `${significant(100 * most, 2)} for every 100 pixels` : `${most} in a cell`;
    card.querySelector(".legend").replaceChildren(html("span", {}, "0", scale, top));
  });

  return (scene) => {
    const another = panels.filter((panel) => panel.scene === scene).map((panel) => mapFigure(panel, inPixels, gallery));
    paint(another, MEASURES.all);
    return another[0]?.figure;
  };
}
