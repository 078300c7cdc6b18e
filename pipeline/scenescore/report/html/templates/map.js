// Each scene's errors by cell. One colour scale serves all the scenes.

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

function errorMap(card, panels, inPixels) {
  const total = (counts) => counts.reduce((sum, count) => sum + count, 0);
  const errorsText = (fp, fn) => `${number(fp)} false, ${number(fn)} missed`;
  const maps = panels.map((panel) => {
    const [width, height] = [panel.cols.at(-1), panel.rows.at(-1)];
    const zoom = MAP_SIDE / Math.max(width, height);
    const size = { width: Math.ceil(width * zoom), height: Math.ceil(height * zoom) };
    const canvas = html("canvas", { ...size, role: "img", "aria-label": "Errors by cell" });
    const [whole, cells] = [errorsText(total(panel.fp), total(panel.fn)), cellsOf(panel)];
    const [counts, place] = [html("span", { class: "counts" }, whole), html("span", { class: "hint" }, panel.cell)];
    canvas.addEventListener("pointermove", (event) => {
      const [x, y] = [(event.offsetX / canvas.clientWidth) * width, (event.offsetY / canvas.clientHeight) * height];
      const at = cells.findIndex((cell) => x < cell.x + cell.width && y < cell.y + cell.height);
      if (at < 0) return;
      counts.textContent = errorsText(panel.fp[at], panel.fn[at]);
      place.textContent = inPixels ? `row ${number(cells[at].y)}, column ${number(cells[at].x)}` : "in this cell";
    });
    canvas.addEventListener("pointerleave", () => ([counts.textContent, place.textContent] = [whole, panel.cell]));
    const caption = html("figcaption", {}, html("b", { class: "scene", title: panel.scene }, panel.scene), counts, place);
    card.querySelector(".panels").append(html("figure", {}, canvas, caption));
    return { panel, cells, canvas, zoom };
  });
  card.querySelector(".panels").classList.add(panels.length === 1 ? "one" : panels.length > 4 ? "many" : "some");

  function paint({ count, colour }) {
    const values = maps.map(({ panel, cells }) => cells.map((cell, i) => count(panel, i) / (cell.width * cell.height)));
    const most = Math.max(...values.flat());
    // The square root keeps a few errors visible beside many.
    const fill = (pen, share, ...box) => {
      Object.assign(pen, { fillStyle: colour, globalAlpha: Math.sqrt(share) });
      pen.fillRect(...box);
    };
    maps.forEach(({ cells, canvas, zoom }, map) => {
      const pen = canvas.getContext("2d");
      pen.clearRect(0, 0, canvas.width, canvas.height);
      cells.forEach(({ x, y, width, height }, i) => {
        const [left, top, right, bottom] = [x, y, x + width, y + height].map((edge) => Math.round(edge * zoom));
        fill(pen, values[map][i] / (most || 1), left, top, right - left, bottom - top);
      });
    });
    const scale = html("canvas", { class: "scale", width: 100, height: 1 });
    for (let x = 0; x < 100; x++) fill(scale.getContext("2d"), x / 99, x, 0, 1, 1);
    const top = inPixels ? `${significant(100 * most, 2)} for every 100 pixels` : `${most} in a cell`;
    card.querySelector(".legend").replaceChildren(html("span", {}, "0", scale, top));
  }

  tabs(card.querySelector(".tabs"), Object.values(MEASURES).map((one) => [one, one.label]), paint);
}
