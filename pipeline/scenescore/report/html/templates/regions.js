// The map of regions, coloured by the metric that the reader chooses.

const SHADES = 5;

// The smallest of 1, 2, 5, 10, 20 and so on that is at least `least` and that `fits`.
function roundStep(least, fits = () => true) {
  for (let power = Math.floor(Math.log10(least)); ; power++) {
    const step = [1, 2, 5].map((n) => Number(`${n}e${power}`)).find((size) => size >= least && fits(size));
    if (step) return step;
  }
}

// The values at which the colour changes, and the legend's text for each colour.
function shadesOf({ values, better, digits, key }) {
  const sorted = values.filter((value) => value !== null).sort((a, b) => a - b);
  const exact = (value) => Number(value.toPrecision(10));
  if (better === "nearer 0") {
    // A few extreme regions must not leave all the others in one colour.
    const sizes = sorted.map(Math.abs).sort((a, b) => a - b);
    const step = roundStep(Math.max(sizes[Math.floor(sizes.length * 0.9)] / 6, 0.01));
    const cuts = [-3, -1, 1, 3].map((n) => exact(n * step));
    const text = cuts.map((cut) => percentage(cut, 0));
    const labels = [`under ${text[0]}`, ...[0, 1, 2].map((i) => `${text[i]} to ${text[i + 1]}`), `${text[3]} or more`];
    return { cuts, labels, family: "bias" };
  }
  const [low, high] = [sorted[0], sorted.at(-1)];
  const isRate = digits > 1;
  const start = (step) => Math.max(Math.min(Math.floor(exact(low / step)) * step, isRate ? 1 - SHADES * step : low), 0);
  const step = roundStep(isRate ? 0.01 : key.length === 2 ? 1 : 0.1, (size) => exact(start(size) + SHADES * size) >= high);
  const ends = Array.from({ length: SHADES + 1 }, (_, i) => exact(start(step) + i * step));
  const text = ends.map((end) => number(end, Math.max(-Math.floor(Math.log10(step)), 0)));
  return { cuts: ends.slice(1, -1), labels: text.slice(1).map((end, i) => `${text[i]} to ${end}`), family: "rate" };
}

const percentage = (value, digits) => `${value > 0 ? "+" : ""}${number(100 * value, digits)}%`;

// `follow` is given a row of the view's table.
function regionMap(card, outlines, view, follow) {
  const find = (selector) => card.querySelector(selector);
  const [width, height] = outlines.size;
  const hatch = `hatch-${card.closest(".view").id}`;
  const stripes = { id: hatch, width: 8, height: 8, patternUnits: "userSpaceOnUse", patternTransform: "rotate(45)" };
  const [shapes, cursor] = [svg("g"), svg("path", { class: "cursor" })];
  const frame = { viewBox: `0 0 ${width} ${height}`, tabindex: 0, role: "application", "aria-label": "Map of regions" };
  const map = svg("svg", frame, svg("pattern", stripes, svg("rect", { width: 3, height: 8 })), shapes, cursor);
  const bar = html("div", { class: "scale-bar hint" }, placed(html("i"), { width: outlines.scale[0] }), outlines.scale[1]);
  find(".sheet").append(map, bar);
  find(".sheet").style.maxWidth = `min(100%, ${(70 * width) / height}vh)`;
  let level, metrics, rows, metric, order, paths, current;

  function valueText({ key, better, digits, values }, region) {
    const value = values[region];
    if (value === null) return "undefined";
    if (better === "nearer 0") return percentage(value, 1);
    return ["precision", "recall"].includes(key) ? rate(value) : number(value, digits);
  }

  function show(region) {
    current = region;
    cursor.setAttribute("d", level.paths[region] ?? "");
    if (region === undefined) return find(".region").replaceChildren();
    const row = view.rows[rows[region]];
    const entry = (each) => {
      const ends = each.intervals[region]?.map((end) => number(end, 3));
      const interval = ends ? [html("dd", { class: "interval" }, ends.join("–"))] : [];
      return html("div", {}, html("dt", {}, each.heading), html("dd", {}, valueText(each, region)), ...interval);
    };
    find(".region").replaceChildren(
      html("h4", { class: "scene" }, level.names[region]),
      html("dl", { class: "rates" }, ...metrics.map(entry)),
      row
        ? html("button", { onclick: () => follow(row) }, row[CURVE] === null ? "Show its row" : "Show its curves")
        : html("p", { class: "hint" }, "The page's table has no row for it."),
    );
  }

  function colour() {
    metric = metrics.find(({ key }) => key === find("select").value);
    const values = metric?.values ?? paths.map(() => null);
    const { cuts, labels, family } = metric ? shadesOf(metric) : { labels: [] };
    const shades = values.map((value) => (value === null ? null : cuts.filter((cut) => cut <= value).length));
    paths.forEach((path, region) => {
      path.setAttribute("fill", shades[region] === null ? `url(#${hatch})` : `var(--${family}${shades[region]})`);
    });
    const entry = (shade, label) => {
      const swatch = html("i", { class: shade === null ? "swatch undefined" : "swatch" });
      if (shade !== null) swatch.style.background = `var(--${family}${shade})`;
      const count = number(shades.filter((other) => other === shade).length);
      return html("span", {}, swatch, label, html("span", { class: "hint" }, `(${count})`));
    };
    const entries = labels.map((label, shade) => entry(shade, label));
    find(".legend").replaceChildren(...entries, ...(shades.includes(null) ? [entry(null, "undefined")] : []));
    const merit = (value) => (value === null ? Infinity : metric.better === "higher" ? value : -Math.abs(value));
    order = values.map((_, region) => region).sort((a, b) => merit(values[a]) - merit(values[b]) || a - b);
    show(current ?? order[0]);
  }

  function go() {
    if (view.rows[rows[current]]) follow(view.rows[rows[current]]);
  }

  const under = (event) => paths.indexOf(event.target);
  let wasShown = false; // whether the pressed region was the current one, as it is under a mouse
  shapes.addEventListener("pointermove", (event) => event.pointerType === "mouse" && under(event) !== current && show(under(event)));
  shapes.addEventListener("pointerdown", (event) => (wasShown = under(event) === current));
  shapes.addEventListener("click", (event) => (wasShown ? go() : show(under(event))));
  map.addEventListener("keydown", (event) => {
    const place = order.indexOf(current);
    const steps = { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1, Home: -Infinity, End: Infinity };
    if (event.key === "Enter") go();
    else if (event.key in steps) show(order[Math.max(Math.min(place + steps[event.key], order.length - 1), 0)]);
    else return;
    event.preventDefault();
  });
  find("select").addEventListener("change", colour);
  find(".tabs").hidden = outlines.levels.length === 1;
  // The finest level comes first.
  tabs(find(".tabs"), outlines.levels.map((each) => [each, each.level]).reverse(), (chosen) => {
    [level, current] = [chosen, undefined];
    ({ metrics, rows } = view.regions[level.level]);
    paths = level.paths.map((d) => svg("path", { d }));
    shapes.replaceChildren(...paths);
    shapes.setAttribute("stroke-width", paths.length > 500 ? 0.25 : 0.8);
    const option = ({ key, heading }) => html("option", { value: key, ...(key === metric?.key && { selected: "" }) }, heading);
    find("select").replaceChildren(...metrics.map(option));
    colour();
  });
}
