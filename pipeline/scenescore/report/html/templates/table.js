// The table of scenes, groups and classes. Only one page of it is in the document at a time.

const PAGE_ROWS = 15;
const [SCOPE, NAME, CURVE, BADGE, FIRST_METRIC] = [0, 1, 2, 3, 4];
const byName = new Intl.Collator("en", { numeric: true }).compare;

// Returns a function that turns to a row and gives it the focus.
function setTable(card, view, choose) {
  const find = (selector) => card.querySelector(selector);
  const errors = view.columns.findIndex((column) => column.key === "errors");
  let [scope, page, rows] = [null, 0, []];
  let [sortedBy, falling] = errors < 0 ? [NAME, false] : [FIRST_METRIC + errors, true];

  // Undefined values come last in either direction.
  function compare(row, other) {
    const [a, b] = [row[sortedBy], other[sortedBy]];
    if (a === null || b === null) return (a === null) - (b === null);
    return (sortedBy === NAME ? byName(a, b) : a - b) * (falling ? -1 : 1);
  }

  function arrange() {
    const wanted = find("input").value.toLowerCase();
    rows = view.rows.filter((row) => row[SCOPE] === scope && row[NAME].toLowerCase().includes(wanted));
    rows.sort(compare);
    for (const [position, cell] of headings) {
      cell.setAttribute("aria-sort", position !== sortedBy ? "none" : falling ? "descending" : "ascending");
    }
    turnTo(0);
  }

  function tableRow(row) {
    const isScene = row[SCOPE] === "scene";
    const title = isScene ? "Show its errors" : "Show its curves";
    const link = { class: "link", title, onclick: () => choose(row[SCOPE], row[NAME]) };
    const name = isScene || row[CURVE] !== null ? html("button", link, row[NAME]) : html("span", {}, row[NAME]);
    const badge = row[BADGE] ? [" ", html("span", { class: "badge" }, row[BADGE])] : [];
    const text = ({ key, digits }, value) => (["precision", "recall"].includes(key) ? rate(value, 5) : number(value, digits));
    const cells = view.columns.map((column, i) => html("td", {}, text(column, row[FIRST_METRIC + i])));
    return html("tr", { "data-scope": row[SCOPE] }, html("td", { class: "text" }, name, ...badge), ...cells);
  }

  function turnTo(wanted) {
    page = wanted;
    const [first, end] = [page * PAGE_ROWS, Math.min((page + 1) * PAGE_ROWS, rows.length)];
    find("tbody").replaceChildren(...[view.rows[0], ...rows.slice(first, end)].map(tableRow));
    const held = view.rows.filter((row) => row[SCOPE] === scope).length;
    const left = view.totals[scope] - held;
    find(".pager span").textContent =
      (rows.length ? `${number(first + 1)}–${number(end)} of ${number(rows.length)}` : "No name matches") +
      (left ? `. Cut short: the ${number(left)} with the fewest errors are only in the run's folder` : "");
    const [previous, next, focused] = [find(".previous"), find(".next"), document.activeElement];
    [previous.disabled, next.disabled] = [first === 0, end === rows.length];
    // A disabled button would drop the keyboard's place.
    if (focused.disabled) (focused === next ? previous : next).focus();
    find(".pager").hidden = find("input").hidden = held <= PAGE_ROWS && !find("input").value;
  }

  function heading(position, label) {
    const sort = () => {
      falling = position === sortedBy ? !falling : position !== NAME;
      sortedBy = position;
      arrange();
    };
    return [position, html("th", { class: position === NAME ? "text" : "" }, html("button", { onclick: sort }, label))];
  }

  const headings = [heading(NAME, "Name"), ...view.columns.map((column, i) => heading(FIRST_METRIC + i, column.heading))];
  find("thead").append(html("tr", {}, ...headings.map(([, cell]) => cell)));
  find("input").addEventListener("input", arrange);
  find(".previous").addEventListener("click", () => turnTo(page - 1));
  find(".next").addEventListener("click", () => turnTo(page + 1));
  const scopes = Object.keys(SCOPES).filter((name) => view.totals[name] > (name === "group" ? 0 : 1));
  card.hidden = !scopes.length;
  if (card.hidden) return;
  if (scopes.length === 1) {
    find("h3").append(` ${scopes[0]}`);
    find(".tabs").hidden = true;
  }
  tabs(find(".tabs"), scopes.map((name) => [name, name]), (chosen) => {
    scope = chosen;
    arrange();
  });
  return (row) => {
    find("input").value = "";
    find(".tabs").children[scopes.indexOf(row[SCOPE])].click();
    const place = rows.indexOf(row);
    turnTo(Math.floor(place / PAGE_ROWS));
    const line = filled(find("tbody").children[1 + (place % PAGE_ROWS)], { class: "sought", tabindex: -1 });
    line.scrollIntoView({ block: "center" });
    line.focus({ preventScroll: true });
  };
}
