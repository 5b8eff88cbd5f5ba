// Draws the timeline and the forecast. Controls and charts are both drawn from `view`, so they agree.
(function () {
  if (!data.machines.length) return;
  const SHORTEST_SPAN = 2, FEWEST_POINTS = 4, HEADROOM = 1.18, RSS = "summed RSS";
  const [past, future, ahead, legend, controls] =
    ["past", "future", "ahead", "legend", "controls"].map((id) => document.getElementById(id));
  const { machine: chooser, stack, closer, further, whole } = controls.elements;
  // The history entry keeps the view through Back and Reload.
  const view = { machine: 0, stack: "holder", hidden: [RSS], range: null, ...history.state };
  if (!data.machines[view.machine]) view.machine = 0; // The page was rewritten with fewer machines.
  const chart = { plot: null, show, zoom, read, step };
  let cursor = null, cursorRow = null;

  const machine = () => data.machines[view.machine];
  const isShown = ({ name }) => !view.hidden.includes(name);
  const totals = (bands, times) => times.map((_, row) => bands.reduce((sum, band) => sum + band.values[row], 0));
  const wholeRun = () => [0, Math.max(SHORTEST_SPAN, machine().times.at(-1), ...machine().marks.map((mark) => mark.time))];
  const rowNear = (time) => machine().times.reduce(
    (best, each, row, times) => (Math.abs(each - time) < Math.abs(times[best] - time) ? row : best), 0);

  // Widens a range until it has a few readings in it. Returns null if it then covers the whole run.
  function allowed([from, to]) {
    const { times } = machine(), [, end] = wholeRun(), middle = (from + to) / 2;
    const distances = times.map((time) => Math.abs(time - middle)).sort((a, b) => a - b);
    const span = Math.max(to - from, SHORTEST_SPAN, 2 * distances.slice(0, FEWEST_POINTS).at(-1));
    const start = clamp(middle - span / 2, 0, end - span);
    return span < end * 0.999 ? [start, start + span] : null;
  }

  function show(range) {
    view.range = range && allowed(range);
    update();
  }

  function zoom(factor) {
    const { from, to } = chart.plot, centre = cursorRow === null ? (from + to) / 2 : machine().times[cursorRow];
    show([from, to].map((edge) => centre + (edge - centre) * factor));
  }

  function step(rows) {
    const { times } = machine(), { from, to } = chart.plot, now = cursorRow ?? rowNear(to);
    const stride = rowNear(clamp(times[now] + (rows * (to - from)) / 50, 0, times.at(-1)));
    const time = times[stride === now ? clamp(now + Math.sign(rows), 0, times.length - 1) : stride];
    const shift = Math.min(0, time - from) + Math.max(0, time - to);
    if (shift) show([from + shift, to + shift]);
    read(time);
  }

  // Shows the sizes at a time in the legend, or those at the right edge if the time is null.
  function read(time) {
    const { times, summedRss } = machine(), bands = machine()[view.stack], row = rowNear(time ?? chart.plot.to);
    cursor?.remove();
    cursorRow = time === null ? null : row;
    cursor = time === null ? null : chart.plot.upright(times[row], "cursor");
    const sizes = bands.map((band) => band.values[row]).reverse();
    const values = [sizes.reduce((a, b) => a + b), ...sizes, summedRss[row]];
    legend.querySelectorAll(".value").forEach((cell, index) => (cell.textContent = formatSize(values[index])));
    legend.querySelector(".name").textContent = `held at ${formatTime(times[row] < 10 ? times[row] : Math.round(times[row]))}`;
  }

  // Highlights one band, since bands with the same verdict have the same colour.
  function pointAt(name) {
    for (const band of past.querySelectorAll(".band")) band.classList.toggle("pointed-at", band.dataset.name === name);
  }

  function buildLegend() {
    const value = () => element("span", { class: "value" });
    const entry = ({ name, tone, note, title = name }) => {
      const box = element("input", { type: "checkbox" });
      box.checked = isShown({ name });
      box.onchange = () => {
        view.hidden = view.hidden.filter((other) => other !== name).concat(box.checked ? [] : [name]);
        update();
      };
      const words = element("span", { class: "name" }, element("b", {}, note), ` ${title}`);
      const row = element("label", { class: tone }, box, element("span", { class: "swatch" }), words, value());
      row.onpointerenter = (event) => pointAt(event.pointerType === "mouse" ? name : null);
      row.onpointerleave = () => pointAt(null);
      return row;
    };
    legend.replaceChildren(
      element("div", {}, element("span", { class: "name" }), value()),
      ...machine()[view.stack].map(entry).reverse(),
      entry({ name: RSS, tone: "rss", note: "", title: machine().beside }),
    );
  }

  function drawPast() {
    const { times, summedRss, limit, marks } = machine(), all = machine()[view.stack], bands = all.filter(isShown);
    const range = view.range ?? wholeRun(), hasRss = isShown({ name: RSS });
    const inView = (sizes) => sizes.filter((_, row) => (times[row + 1] ?? Infinity) >= range[0] && (times[row - 1] ?? 0) <= range[1]);
    const highest = Math.max(1024, ...inView(totals(bands, times)), ...(hasRss ? inView(summedRss) : []));
    // The marks and the limit refer to the total, so they are left out while a band is hidden.
    const isTotal = bands.length === all.length, hasLimit = isTotal && limit && limit.size < 2 * highest;
    const plot = (chart.plot = new Plot(past, range, HEADROOM * Math.max(highest, hasLimit ? limit.size : 0)));
    const stacked = plot.stack(times, bands);
    if (hasRss) plot.line(times, summedRss, "beside");
    if (isTotal) marks.forEach((mark) => plot.mark(mark));
    if (hasLimit) plot.level(limit);
    stacked.reverse().forEach((band) => plot.labelBand(times, band));
    const time = cursorRow === null ? null : times[cursorRow];
    read(time >= range[0] && time <= range[1] ? time : null);
  }

  function drawFuture() {
    const { forecast } = machine();
    if (!forecast) return;
    const { times, now, bands, spike, levels, marks } = forecast, [limit] = levels, [death] = marks;
    const total = totals(bands, times), reached = Math.max(...total) + spike;
    // A limit far above all that the job will hold would flatten the chart.
    const most = Math.max(limit.size < 3 * reached || death ? limit.size : 0, Math.min(reached, 5 * limit.size));
    const plot = new Plot(future, [0, times.at(-1)], HEADROOM * most), stacked = plot.stack(times, bands);
    if (spike) plot.line(times, total.map((size, row) => size + (times[row] >= now - 0.01 ? spike : 0)), "beside");
    if (death) plot.stretch(death.time, plot.to, "veil");
    plot.upright(now, "now");
    if (death) plot.mark(death);
    levels.forEach((level) => plot.level(level));
    plot.label("now", "plain", (width) => [0.4, 0.55, 0.25, 0.7].map((share) => [plot.x(now) + width + 5, plot.bottom * share]));
    stacked.reverse().forEach((band) => plot.labelBand(times, band, death?.time));
    ahead.querySelector("h2").textContent = forecast.title;
    ahead.querySelector("p").textContent = forecast.caption;
    future.setAttribute("aria-label", [forecast.title, ...[...marks, ...levels].map(({ label }) => label)].join("; "));
  }

  function draw() {
    ahead.hidden = !machine().forecast;
    drawPast();
    drawFuture();
  }

  function update() {
    chooser.selectedIndex = view.machine;
    stack.value = view.stack;
    // The `disabled` attribute is avoided, since it would drop the keyboard's focus.
    for (const button of [further, whole]) button.setAttribute("aria-disabled", !view.range);
    draw();
    try {
      history.replaceState(view, "");
    } catch {} // A pinch can replace the state more often than a browser allows.
  }

  function start() {
    view.range &&= allowed(view.range);
    cursorRow = null;
    buildLegend();
    update();
  }

  controls.addEventListener("change", () => {
    Object.assign(view, { machine: chooser.selectedIndex, stack: stack.value });
    start();
  });
  closer.onclick = () => zoom(0.5);
  further.onclick = () => zoom(2);
  whole.onclick = () => show(null);
  listenForZoom(past, chart);
  start();
  addEventListener("pageshow", start); // This overrides the form values that the browser has restored.
  addEventListener("resize", draw);
})();
