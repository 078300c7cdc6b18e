// The card of the chosen scene: its counts, and whichever of the page's chips and maps are its own.

function showScene(card, view, row, gallery, maps) {
  card.hidden = row[SCOPE] !== "scene";
  if (card.hidden) return;
  const find = (selector) => card.querySelector(selector);
  const [fp, fn] = ["fp", "fn"].map((key) => row[FIRST_METRIC + view.columns.findIndex((column) => column.key === key)]);
  const isCounted = view.columns.some((column) => column.key === "fp");
  const chips = [...(gallery?.querySelectorAll(".chip") ?? [])].filter((chip) => chip.dataset.scene === row[NAME]);
  const map = maps?.(row[NAME]);
  find(".name").textContent = row[NAME];
  find(".counts").textContent = isCounted ? `${errorsText(fp, fn)}, as counted.` : "Errors exist only at a threshold.";
  find(".chips").replaceChildren(...(map ? [map] : []), ...chips.map((chip) => chip.cloneNode(true)));
  find(".chips").hidden = !map && !chips.length;
  find(".lacks").textContent = [
    row[CURVE] === null && "This page doesn't hold its curves, so those above are the whole run's.",
    isCounted && fp + fn > 0 && !chips.length && "This page has chips of the run's worst errors only, and none is in this scene.",
  ]
    .filter(Boolean)
    .join(" ");
}
