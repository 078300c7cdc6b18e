// Making elements and wording. Names from users' files only ever become text nodes.

export const byId = (id) => document.getElementById(id);

export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.flat().filter((child) => child || child === 0));
  return element;
}

export function makeSvg(tag, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

// Replace an element's children, and give the focus back to the new child that has the old one's name.
export function fill(element, ...children) {
  const name = element.contains(document.activeElement) && document.activeElement.name;
  element.replaceChildren(...children.flat().filter(Boolean));
  if (name)
    [...element.querySelectorAll("[name]")]
      .find((child) => child.name === name)
      ?.focus({ preventScroll: true });
}

export const OUTCOMES = {
  tp: "Match",
  fp: "False alarm",
  fn: "Miss",
  found: "Found building",
  ignored: "Ignored",
  hidden: "Under the threshold",
};
export const PIXELS = { tp: "Right", fp: "False", fn: "Missed" };
export const VERDICTS = { model: "Model is wrong", label: "Label is wrong", unsure: "Unsure" };

export const count = (number) => number.toLocaleString("en");
export const words = (name) => name.replaceAll("_", " ");
export const sentence = (name) => name[0].toUpperCase() + words(name).slice(1);
export const area = (value, unit) =>
  `${value >= 10 ? count(Math.round(value)) : +value.toPrecision(2)}\u00a0${unit}`;

// With more digits where it would be rounded up to a hundredth that it missed, as 0.8997 to 0.900.
export function rate(value) {
  if (!Number.isFinite(value)) return "–";
  const goal = Math.round(value * 100) / 100;
  let digits = 3;
  while (value < goal - 1e-12 && +value.toFixed(digits) === goal) digits++;
  return value.toFixed(digits);
}

// What a place of the pixel view is listed for, as pairs of a word and a count.
export function pixelCounts(counts, names) {
  if ("cell" in counts) return [["pixels", count(counts.cell)]];
  return names.map((name) => [PIXELS[name].toLowerCase(), count(counts[name])]);
}

// Rounded down, so that a near miss never reads as the threshold that it missed.
export function floored(value, digits) {
  return (Math.floor(value * 10 ** digits + 1e-6) / 10 ** digits).toFixed(digits);
}

// A long name loses its start, since the names of tiles differ at their ends.
export const ending = (name, most) => (name.length > most ? "…" + name.slice(1 - most) : name);
