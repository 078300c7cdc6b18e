// Line charts in SVG. They are drawn at their size on screen, so that text stays legible on a phone.

const data = JSON.parse(document.getElementById("data").textContent);
const TUNED = "tuned on this data";

// Children are appended as nodes or as text, never parsed as markup.
function filled(node, attributes = {}, ...children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else node.setAttribute(name, value);
  }
  node.append(...children);
  return node;
}
const html = (tag, ...rest) => filled(document.createElement(tag), ...rest);
const svg = (tag, ...rest) => filled(document.createElementNS("http://www.w3.org/2000/svg", tag), ...rest);

const ratio = (part, whole) => (whole ? part / whole : null);
const number = (value, digits = 0) =>
  value === null
    ? "–"
    : value.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });
// With more digits where it would be rounded up to a goal that it missed, as 0.8997 to 0.900.
function rate(value, every = 1) {
  const goal = (Math.round((value * 100) / every) * every) / 100;
  let digits = 3;
  while (value && value < goal && Number(value.toFixed(digits)) === goal) digits++;
  return number(value, digits);
}
const significant = (value, digits = 3) => (value === null ? "–" : String(Number(value.toPrecision(digits))));

function countsAt(curve, stop) {
  const [threshold, tp, fp] = curve.stops[stop];
  const fn = Math.max(curve.positives - tp, 0);
  return {
    threshold,
    tp,
    fp,
    fn,
    tn: curve.negatives - fp,
    precision: ratio(tp, tp + fp),
    recall: ratio(tp, tp + fn),
    f1: ratio(2 * tp, 2 * tp + fp + fn),
    iou: ratio(tp, tp + fp + fn),
    falseRate: ratio(fp, curve.negatives),
    alarms: fp / (curve.area || 1),
  };
}

function placeOf(curve, stop, space) {
  const at = countsAt(curve, stop);
  return space === "pr" ? [at.recall, at.precision] : [space === "roc" ? at.falseRate : at.alarms, at.recall];
}

function linearAxis(name, most = 1) {
  const power = 10 ** Math.floor(Math.log10(most / 5));
  const step = power * [1, 2, 5, 10].find((factor) => most / (factor * power) <= 5);
  const count = Math.ceil(most / step - 1e-9);
  const ticks = Array.from({ length: count + 1 }, (_, i) => i * step);
  const notation = most > 1e4 ? "compact" : "standard";
  const label = (tick) => tick.toLocaleString("en", { notation, maximumSignificantDigits: 3 });
  return { name, ticks, label, share: (value) => value / (count * step) };
}

function logAxis(name, lowest) {
  const ticks = Array.from({ length: 1 - lowest }, (_, i) => 10 ** (lowest + i));
  const label = (tick) => (tick === 1 ? "1" : `10⁻${"⁰¹²³⁴⁵⁶⁷⁸⁹"[Math.round(-Math.log10(tick))]}`);
  return { name, ticks, label, share: (value) => Math.max(1 - Math.log10(value) / lowest, 0) };
}

function axesFor(view, space, curves, log) {
  const [x, y] = view.axes[space];
  if (space === "roc" && log) return { x: logAxis(x, view.lowestDecade), y: linearAxis(y) };
  const ends = curves.filter((curve) => curve.stops.length).map((c) => countsAt(c, c.stops.length - 1).alarms);
  return { x: linearAxis(x, space === "alarms" ? Math.max(0, ...ends) || 1 : 1), y: linearAxis(y) };
}

const SYMBOLS = {
  counted: "M-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0",
  best: "M0-7 7 0 0 7-7 0Z",
  target: "M-5.5-5.5h11v11h-11Z",
  cursor: "M-9 0a9 9 0 1 0 18 0a9 9 0 1 0-18 0",
};
const symbol = (kind, [x, y], style = "") =>
  svg("path", { class: `mark ${kind} ${style}`, d: SYMBOLS[kind], transform: `translate(${x} ${y})` });

const legendKey = (drawing, text) => html("span", {}, svg("svg", { viewBox: "0 0 24 16" }, drawing), text);
const lineKey = (style, text) => legendKey(svg("path", { class: `line ${style}`, d: "M0 8H24" }), text);
const markKey = (kind, text) => legendKey(symbol(kind, [12, 8]), text);
const nameWithMetrics = (curve) => {
  const metrics = Object.entries(curve.metrics).filter(([, value]) => value !== null);
  return [curve.label, ...metrics.map(([name, value]) => `${name} ${number(value, 3)}`)].join(" · ");
};

class Chart {
  // `redraw` is called when the width changes.
  constructor(box, redraw) {
    this.box = box;
    this.space = box.dataset.space;
    new ResizeObserver(() => box.clientWidth !== this.width && requestAnimationFrame(redraw)).observe(box);
  }

  // Start again with bare axes.
  clear({ x, y }) {
    const width = (this.width = this.box.clientWidth);
    const height = Math.round(Math.min(Math.max(width * 0.9, 240), 350));
    const [left, right, top, bottom] = [44, width - 12, 10, height - 40];
    const across = (value) => left + x.share(value) * (right - left);
    const up = (value) => bottom - y.share(value) * (bottom - top);
    this.onScreen = ([a, b]) => (a === null || b === null ? null : [across(a), up(b)]);
    this.middle = { x: (left + right) / 2, y: (top + bottom) / 2 };
    const text = (attributes, words) => svg("text", attributes, words);
    this.root = svg(
      "svg",
      { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": `${y.name} against ${x.name}` },
      ...x.ticks.flatMap((tick) => [
        svg("path", { class: "grid", d: `M${across(tick)} ${top}V${bottom}` }),
        text({ x: across(tick), y: bottom + 16 }, x.label(tick)),
      ]),
      ...y.ticks.flatMap((tick) => [
        svg("path", { class: "grid", d: `M${left} ${up(tick)}H${right}` }),
        text({ class: "end", x: left - 7, y: up(tick) + 4 }, y.label(tick)),
      ]),
      text({ class: "axis", x: this.middle.x, y: height - 5 }, x.name),
      text({ class: "axis", transform: `translate(11 ${this.middle.y}) rotate(-90)` }, y.name),
    );
    this.box.replaceChildren(this.root);
  }

  line(path, style) {
    if (!path || !path[0].length) return;
    const points = path[0].map((x, i) => this.onScreen([x, path[1][i]]).map((at) => at.toFixed(1)));
    this.root.append(svg("path", { class: `line ${style}`, d: `M${points.join(" ")}` }));
  }

  mark(curve, stop, kind, style) {
    const place = this.onScreen(placeOf(curve, stop, this.space));
    return place && this.root.appendChild(symbol(kind, place, style));
  }

  message(words) {
    this.root.append(svg("text", { class: "axis", ...this.middle, dy: -8 }, words));
  }
}

// A table that is wider than its card says so, and the keyboard can then scroll it.
for (const box of document.querySelectorAll(".scroll")) {
  const hint = html("p", { class: "hint cut", hidden: "" }, "This table goes on to the right: scroll it sideways.");
  box.after(hint);
  const observer = new ResizeObserver(() =>
    requestAnimationFrame(() => {
      hint.hidden = box.scrollWidth <= box.clientWidth + 1;
      box.tabIndex = hint.hidden ? -1 : 0;
    }),
  );
  [box, box.firstElementChild].forEach((node) => observer.observe(node));
}

// Buttons of which one is pressed.
function tabs(box, choices, choose) {
  const press = (pressed) => {
    buttons.forEach((button, i) => button.setAttribute("aria-pressed", i === pressed));
    choose(choices[pressed][0]);
  };
  const buttons = choices.map(([, label], i) => html("button", { onclick: () => press(i) }, label));
  box.append(...buttons);
  press(0);
}
