// The chosen object's facts, with the buttons that review it.

import { change } from "./address.js";
import { placeInList, step } from "./gallery.js";
import { inTurn, mark } from "./review.js";
import { OUTCOMES, VERDICTS, area, byId, count, fill, floored, make, pixelCounts, words } from "./text.js";

export function showDetails(run, chosen) {
  const panel = byId("details");
  panel.hidden = !chosen;
  panel.className = chosen?.outcome ?? "";
  if (!chosen) return fill(panel);
  const title = chosen.counts
    ? `Pixels from row ${count(chosen.window[0])}, column ${count(chosen.window[1])}`
    : OUTCOMES[chosen.outcome];
  const tags = [chosen.kind !== "missed" && chosen.kind, chosen.change].filter(Boolean);
  const button = (name, text, title, onclick) =>
    make("button", { name, title, ariaLabel: title, onclick }, text);
  const head = make(
    "div",
    { className: "head" },
    make("h2", {}, title),
    tags.map((tag) => make("span", { className: "tag" }, words(tag))),
    make(
      "nav",
      {},
      make("span", { className: "soft" }, placeInList(chosen.item)),
      button("previous", "‹", "Previous (K)", () => inTurn(() => step(-1))),
      button("next", "›", "Next (J)", () => inTurn(() => step(1))),
      button("close", "×", "Close (Esc)", () => change({ item: null })),
    ),
  );
  const facts = [
    ...(chosen.counts ? pixelFacts(run, chosen) : objectFacts(run, chosen)),
    ["scene", chosen.scene],
    coordinate(chosen),
  ];
  const list = facts
    .filter(Boolean)
    .map(([name, value]) => make("div", {}, make("dt", {}, name), make("dd", {}, value)));
  const isError = chosen.outcome === "fp" || chosen.outcome === "fn";
  fill(panel, head, make("dl", {}, list), isError && verdicts(chosen));
}

export async function copyCoordinate() {
  const button = byId("details").querySelector("[name=coordinate]");
  if (!button) return;
  await navigator.clipboard.writeText(button.textContent);
  button.classList.add("copied");
}

function objectFacts(run, chosen) {
  const { unit, classes } = run.views.object;
  const { partner } = chosen;
  const partnerName = `${chosen.role === "truth" ? "detection" : "label"} ${chosen.partner_id}`;
  const link =
    partner &&
    make(
      "button",
      { name: "partner", className: "link", onclick: () => change({ item: partner.item }) },
      partnerName,
    );
  return [
    [chosen.role === "truth" ? "label" : "detection", chosen.id],
    classes.length > 1 && ["class", chosen.class],
    chosen.score != null && [chosen.role === "truth" ? "match's score" : "score", floored(chosen.score, 3)],
    chosen.area != null && ["area", area(chosen.area, unit)],
    [
      "partner",
      chosen.partner_id == null
        ? "none"
        : [link || partnerName, partner && classes.length > 1 && ` (${partner.class})`],
    ],
    chosen.partner_id != null && chosen.iou != null && ["IoU", floored(chosen.iou, 3)],
  ];
}

function pixelFacts(run, { counts }) {
  return [["threshold", `${run.views.pixel.threshold}`], ...pixelCounts(counts, ["tp", "fp", "fn"])];
}

function coordinate({ coordinate }) {
  if (!coordinate) return null;
  const [text, meaning] = coordinate;
  return [
    meaning,
    make(
      "button",
      { name: "coordinate", className: "link", title: "Copy (C)", onclick: copyCoordinate },
      text,
    ),
  ];
}

const MEANINGS = {
  fp: {
    model: "No building has this outline",
    label: "This is a building, which the labels lack or misplace",
  },
  fn: {
    model: "This is a building, which the model lacks or misplaces",
    label: "No building has this outline",
  },
};

function verdicts(chosen) {
  const buttons = Object.entries(VERDICTS).map(([verdict, text], at) => {
    const title = MEANINGS[chosen.outcome][verdict] ?? "The imagery doesn't tell";
    const properties = {
      name: verdict,
      title,
      ariaPressed: chosen.verdict === verdict,
      onclick: () => mark(verdict),
    };
    return make("button", properties, make("kbd", {}, `${at + 1}`), text);
  });
  const clear =
    chosen.verdict &&
    make("button", { name: "clear", onclick: () => mark(null) }, make("kbd", {}, "0"), "Clear");
  return make("div", { className: "verdicts" }, buttons, clear);
}
