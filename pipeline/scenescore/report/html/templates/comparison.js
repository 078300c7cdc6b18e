// Each view's charts, with a curve for each run.

for (const [name, view] of Object.entries(data)) {
  const section = document.getElementById(name);
  const log = section.querySelector(".log");
  const style = (run) => `run run${run % 6} turn${Math.floor(run / 6) % 3}`;
  const charts = [...section.querySelectorAll(".chart")].map((box) => new Chart(box, draw));
  const [first] = view.curves;

  function draw() {
    for (const chart of charts) {
      chart.clear(axesFor(view, chart.space, view.curves, log?.checked));
      chart.line(first.chance[chart.space], "chance");
      view.curves.forEach((curve, run) => {
        chart.line(curve.lines[chart.space], style(run));
        for (const [kind, stop] of curve.marks) if (kind === "counted") chart.mark(curve, stop, kind, style(run));
      });
      if (!first.positives) chart.message(first.whyEmpty);
    }
  }

  section.querySelector(".legend").append(
    ...view.curves.map((curve, run) => lineKey(style(run), nameWithMetrics(curve))),
    markKey("counted", "as counted"),
    first.chance.pr ? lineKey("chance", "chance") : "",
  );
  log?.addEventListener("change", draw);
  draw();
}
