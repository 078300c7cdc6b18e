// Any chip opens in a dialog, in which the arrow keys go through its card's other chips.

const dialog = document.querySelector("dialog");
let [openChips, openAt] = [[], 0];

function enlarge(chip) {
  openChips = [...chip.closest(".gallery").querySelectorAll(".chip")];
  turnChip(openChips.indexOf(chip));
  dialog.showModal();
}

function turnChip(wanted) {
  openAt = (wanted + openChips.length) % openChips.length;
  const copy = openChips[openAt].cloneNode(true);
  const button = copy.querySelector("button");
  button.replaceWith(html("div", { class: "pictures" }, ...button.children));
  dialog.querySelector(".enlarged").replaceChildren(copy);
  dialog.querySelector(".position").textContent = `${openAt + 1} of ${openChips.length}`;
}

document.addEventListener("click", ({ target }) => {
  if (target.closest("button.pictures")) enlarge(target.closest(".chip"));
});
dialog.addEventListener("click", ({ target }) => {
  if (target === dialog || target.matches(".close")) dialog.close();
  else if (target.matches(".previous, .next")) turnChip(openAt + (target.matches(".next") ? 1 : -1));
});
dialog.addEventListener("keydown", ({ key }) => {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
  if (step) turnChip(openAt + step);
});
