// The table of scenes, groups and classes. Only one page of it is in the document at a time.

const PAGE_ROWS = 15;
const [SCOPE, NAME, CURVE, BADGE, FIRST_FIGURE] = [0, 1, 2, 3, 4];
const byName = new Intl.Collator("en", { numeric: true }).compare;

function setTable(card, view, showCurve) {
  const find = (selector) => card.querySelector(selector);
  const errors = view.columns.findIndex((column) => column.key === "errors");
  let [scope, page, rows] = [null, 0, []];
  let [sortedBy, falling] = errors < 0 ? [NAME, false] : [FIRST_FIGURE + errors, true];

  // Undefined values come last in either direction.
  function compare(one, other) {
    const [a, b] = [one[sortedBy], other[sortedBy]];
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
    const link = { class: "link", title: "Show its curves", onclick: () => showCurve(row[CURVE]) };
    const name = row[CURVE] === null ? html("span", {}, row[NAME]) : html("button", link, row[NAME]);
    const badge = row[BADGE] ? [" ", html("span", { class: "badge" }, row[BADGE])] : [];
    const figures = view.columns.map((column, i) => html("td", {}, number(row[FIRST_FIGURE + i], column.digits)));
    return html("tr", { "data-scope": row[SCOPE] }, html("td", { class: "text" }, name, ...badge), ...figures);
  }

  function turnTo(wanted) {
    page = wanted;
    const [first, end] = [page * PAGE_ROWS, Math.min((page + 1) * PAGE_ROWS, rows.length)];
    find("tbody").replaceChildren(...[view.rows[0], ...rows.slice(first, end)].map(tableRow));
    const held = view.rows.filter((row) => row[SCOPE] === scope).length;
    const left = view.totals[scope] - held;
    find(".pager span").textContent =
      (rows.length ? `${number(first + 1)}–${number(end)} of ${number(rows.length)}` : "No name matches") +
      (left ? `. The ${number(left)} with the fewest errors are only in summary.json` : "");
    find(".previous").disabled = first === 0;
    find(".next").disabled = end === rows.length;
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

  const headings = [heading(NAME, "Name"), ...view.columns.map((one, i) => heading(FIRST_FIGURE + i, one.heading))];
  find("thead").append(html("tr", {}, ...headings.map(([, cell]) => cell)));
  find("input").addEventListener("input", arrange);
  find(".previous").addEventListener("click", () => turnTo(page - 1));
  find(".next").addEventListener("click", () => turnTo(page + 1));
  const scopes = Object.keys(SCOPES).filter((one) => view.totals[one] > (one === "group" ? 0 : 1));
  card.hidden = !scopes.length;
  if (card.hidden) return;
  if (scopes.length === 1) {
    find("h3").append(` ${scopes[0]}`);
    find(".tabs").hidden = true;
  }
  tabs(find(".tabs"), scopes.map((one) => [one, one]), (chosen) => {
    scope = chosen;
    arrange();
  });
}
