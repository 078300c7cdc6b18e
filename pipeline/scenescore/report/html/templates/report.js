// Brings each view's cards to life.

const chosen = history.state ?? {}; // by view: a scope and a name

function calibrationChart(card, { bins }, inPixels) {
  const chart = new Chart(card.querySelector(".chart"), draw);
  const used = bins.filter((bin) => bin.count);
  const most = Math.max(...used.map((bin) => bin.count));

  function draw() {
    chart.clear({ x: linearAxis("Mean score"), y: linearAxis(inPixels ? "Share that is true" : "Share that is matched") });
    chart.line([[0, 1], [0, 1]], "chance");
    chart.line([used.map((bin) => bin.mean_score), used.map((bin) => bin.observed)], "overall");
    for (const bin of used) {
      const [cx, cy] = chart.onScreen([bin.mean_score, bin.observed]);
      const tip = svg("title", {}, `Scores ${bin.low} to ${bin.high}: ${number(bin.observed, 3)} of ${number(bin.count)}`);
      chart.root.append(svg("circle", { class: "bin", cx, cy, r: 3 + 7 * Math.sqrt(bin.count / most) }, tip));
    }
  }
  draw();
}

for (const [name, view] of Object.entries(data)) {
  const card = (kind) => document.querySelector(`#${name} .card.${kind}`);
  const maps = card("map") && errorMap(card("map"), view.panels, name === "pixel", card("worst-errors"));
  const showCurve = explorer(card("explorer"), view, choose);

  // The choice is kept in the browser's history, so that Back and reloading show it again.
  function choose(scope, label) {
    const row = view.rows.find((held) => held[SCOPE] === scope && held[NAME] === label) ?? view.rows[0];
    showCurve(row[CURVE] ?? 0);
    if (card("chosen-scene")) showScene(card("chosen-scene"), view, row, card("worst-errors"), maps);
    chosen[name] = [scope, label];
    history.replaceState(chosen, "");
  }

  function goTo(scope, label) {
    choose(scope, label);
    const target = scope === "scene" ? card("chosen-scene") : card("explorer");
    target.scrollIntoView({ block: scope === "scene" ? "center" : "start" });
    (scope === "scene" ? target : target.querySelector("select")).focus({ preventScroll: true });
  }

  if (chosen[name]) choose(...chosen[name]);
  const showRow = card("sets") && setTable(card("sets"), view, goTo);
  const follow = (row) => (row[CURVE] === null ? showRow(row) : goTo(row[SCOPE], row[NAME]));
  if (card("regions")) regionMap(card("regions"), Object.values(data)[0].outlines, view, follow);
  if (card("calibration")) calibrationChart(card("calibration"), view.calibration, name === "pixel");
  for (const button of document.querySelectorAll(`.worst[data-view=${name}] button`)) {
    button.addEventListener("click", () => goTo("scene", button.textContent));
  }
}
// A link within the page starts a new entry of the history, which has no state yet.
addEventListener("hashchange", () => history.replaceState(chosen, ""));
