// Brings each view's cards to life.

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
  const show = explorer(card("explorer"), view);
  if (card("sets")) {
    setTable(card("sets"), view, (curve) => {
      show(curve);
      card("explorer").scrollIntoView();
    });
  }
  if (card("map")) errorMap(card("map"), view.panels, name === "pixel");
  if (card("calibration")) calibrationChart(card("calibration"), view.calibration, name === "pixel");
}
