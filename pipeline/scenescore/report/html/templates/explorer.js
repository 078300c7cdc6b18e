// A view's curves, with a slider that walks along one of them and shows the counts at each stop.

const SCOPES = { scene: "Scenes", group: "Groups", class: "Classes" };
const MOST_NAMED = 4; // the line colours that the chosen curve and the cursor leave
const MARK_NAMES = { counted: "as counted", best: "best F1", target: "target" };

// Returns a function that shows the curve of that number. `choose` is told the scope and name picked in the menu.
function explorer(card, view, choose) {
  const find = (selector) => card.querySelector(selector);
  const [select, slider, log, hull] = ["select", "[type=range]", ".log", "input.hull"].map(find);
  const charts = [...card.querySelectorAll(".chart")].map((box) => new Chart(box, draw));
  const overall = view.curves[0];
  const curvesOf = (scope) => view.curves.filter((each) => each.scope === scope);
  let curve = overall;
  let stop = 0;

  function draw() {
    const scope = curve === overall ? (view.totals.scene > 1 ? "scene" : "class") : curve.scope;
    const held = curvesOf(scope).length;
    const family = curvesOf(scope).filter((peer) => peer.positives);
    const others = view.totals[scope] > 1 ? family.filter((peer) => peer !== curve) : [];
    const named = family.length <= MOST_NAMED && held === view.totals[scope];
    const style = (peer) => (named ? `named run${family.indexOf(peer) + 1}` : "peer");
    for (const chart of charts) {
      const { space } = chart;
      chart.clear(axesFor(view, space, [overall, curve, ...others], log?.checked));
      chart.line(curve.chance[space], "chance");
      others.forEach((peer) => chart.line(peer.lines[space], style(peer)));
      if (curve !== overall) chart.line(overall.lines[space], "overall");
      chart.line(curve.lines[space], "chosen");
      if (hull?.checked) chart.line(view.hull?.[space], "hull");
      const marks = curve.marks.map(([kind, at]) => chart.mark(curve, at, kind));
      if (!curve.lines[space][0].length && !marks.some(Boolean)) chart.message(curve.whyEmpty);
    }
    const kinds = [...new Set(curve.positives ? curve.marks.map(([kind]) => kind) : [])];
    const which = held < view.totals[scope] ? `the ${held} worst ` : curve === overall ? "" : "other ";
    const hasLine = ({ lines }) => lines.pr[0].length;
    find(".legend").replaceChildren(
      ...[
        hasLine(curve) && lineKey("chosen", nameWithMetrics(curve)),
        curve !== overall && hasLine(overall) && lineKey("overall", nameWithMetrics(overall)),
        ...(named ? others.filter(hasLine).map((peer) => lineKey(style(peer), peer.label)) : []),
        !named && others.some(hasLine) && lineKey("peer", which + SCOPES[scope].toLowerCase()),
        curve.chance.pr && lineKey("chance", "chance"),
        hull?.checked && lineKey("hull", `hull, ${TUNED}`),
        ...kinds.map((kind) => markKey(kind, MARK_NAMES[kind] + (kind === "counted" ? "" : `, ${TUNED}`))),
      ].filter(Boolean),
    );
    moveTo(stop);
  }

  function moveTo(wanted) {
    stop = wanted;
    find(".readout").hidden = !curve.stops.length;
    if (!curve.stops.length) return;
    const at = countsAt(curve, stop);
    // Stops run from the highest threshold down, and the slider from the lowest up.
    slider.value = curve.stops.length - 1 - stop;
    slider.setAttribute("aria-valuetext", at.threshold ?? "undefined");
    find("output").value = at.threshold ?? "–";
    const kinds = curve.marks.filter(([, marked]) => marked === stop).map(([kind]) => kind);
    const tuned = kinds.length > 0 && !kinds.includes("counted");
    find(".state").replaceChildren(tuned ? html("span", { class: "badge tuned" }, TUNED) : "");
    for (const cell of card.querySelectorAll("[data-count]")) cell.textContent = number(at[cell.dataset.count]);
    const rates = [
      ["precision", rate(at.precision)],
      ["recall", rate(at.recall)],
      ["F1", number(at.f1, 3)],
      curve.negatives !== null && ["IoU", number(at.iou, 3)],
      curve.negatives !== null && ["false positive rate", significant(at.falseRate)],
      curve.area && ["false alarms per km²", number(at.alarms, 1)],
    ];
    const pair = ([name, value]) => html("div", {}, html("dt", {}, name), html("dd", {}, value));
    find(".rates").replaceChildren(...rates.filter(Boolean).map(pair));
    for (const chart of charts) {
      chart.cursor?.remove();
      chart.cursor = chart.mark(curve, stop, "cursor");
    }
  }

  function show(position) {
    curve = view.curves[position];
    select.value = position;
    slider.max = Math.max(curve.stops.length - 1, 0);
    slider.disabled = curve.stops.length < 2;
    const jump = ([, at, label]) => html("button", { onclick: () => moveTo(at) }, label);
    find(".jumps").replaceChildren(...(slider.disabled ? [] : curve.marks.map(jump)));
    stop = curve.marks[0]?.[1] ?? Math.floor(curve.stops.length / 2);
    draw();
  }

  function followPointer(chart, event) {
    const corner = chart.box.getBoundingClientRect();
    const distances = curve.stops.map((_, at) => {
      const place = chart.onScreen(placeOf(curve, at, chart.space));
      return place ? Math.hypot(corner.x + place[0] - event.clientX, corner.y + place[1] - event.clientY) : Infinity;
    });
    const nearest = Math.min(...distances);
    if (nearest < Infinity) moveTo(distances.indexOf(nearest));
  }

  const option = (each) => html("option", { value: view.curves.indexOf(each) }, each.label);
  select.append(option(overall));
  for (const [scope, label] of Object.entries(SCOPES)) {
    const listed = curvesOf(scope);
    const part = listed.length < view.totals[scope] ? `: the worst ${listed.length}` : "";
    if (listed.length) select.append(html("optgroup", { label: label + part }, ...listed.map(option)));
  }
  find(".choice").hidden = view.curves.length <= 2 && view.totals.scene < 2;
  select.addEventListener("change", () => choose(view.curves[select.value].scope, view.curves[select.value].label));
  slider.addEventListener("input", () => moveTo(curve.stops.length - 1 - slider.valueAsNumber));
  [log, hull].forEach((box) => box?.addEventListener("change", draw));
  for (const chart of charts) {
    chart.box.addEventListener("click", (event) => followPointer(chart, event));
    chart.box.addEventListener("pointermove", (event) => event.buttons && followPointer(chart, event));
  }
  show(0);
  return show;
}
