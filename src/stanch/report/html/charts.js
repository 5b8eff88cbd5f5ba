// Held memory and its forecast. Names are the user's, so they only ever become text.
const data = JSON.parse(document.getElementById("data").textContent);

function formatSize(bytes) {
  if (bytes == null) return "–";
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  return `${+(bytes / 1024 ** power).toPrecision(bytes / 1024 ** power < 1000 ? 3 : 4)} ${["B", "KB", "MB", "GB", "TB"][power]}`;
}

function formatTime(seconds) {
  if (seconds == null) return "–";
  const whole = Math.round(seconds);
  const parts = [
    [Math.floor(whole / 86400), "d"], [Math.floor(whole / 3600) % 24, "h"],
    [Math.floor(whole / 60) % 60, "min"], [whole % 60, "s"],
  ];
  return parts.filter(([count]) => count).slice(0, 3).map((part) => part.join(" ")).join(" ") || "0";
}

(function () {
  const controls = document.getElementById("controls");
  if (!controls) return;
  const TIME_STEPS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 43200]
    .concat([1, 2, 5, 10, 30, 100, 365, 3650].map((days) => days * 86400));
  const SIZE_STEPS = Array.from({ length: 50 }, (_, power) => 2 ** power);
  const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
  const plots = new Map();

  function draw(element, series, values, { bands = [], top = null, atRest = values[0].length - 1 } = {}) {
    const axis = { stroke: colour("quiet"), grid: { stroke: colour("grid"), width: 1 }, ticks: { show: false } };
    const line = { value: (_, bytes) => formatSize(bytes), points: { show: false } };
    plots.set(element, new uPlot({
      width: element.clientWidth, height: 300, bands,
      scales: { x: { time: false }, y: { range: (_, __, most) => [0, top ?? (most || 1) * 1.05] } },
      axes: [
        { ...axis, incrs: TIME_STEPS, space: 80, values: (_, ticks) => ticks.map(formatTime) },
        { ...axis, incrs: SIZE_STEPS, size: 68, values: (_, ticks) => ticks.map(formatSize) },
      ],
      series: [{ label: "time", value: (_, seconds) => formatTime(seconds) }, ...series.map((one) => ({ ...line, ...one }))],
    }, values, element));
    showAtRest(plots.get(element), atRest);
  }

  function showAtRest(plot, idx) {
    const show = () => plot.setLegend({ idx });
    plot.over.addEventListener("mouseleave", () => setTimeout(show));
    queueMicrotask(show);
  }

  function limitLine(machine, times) {
    return [{ label: "the most it can hold", stroke: colour("leak"), width: 2 }, times.map(() => machine.limit)];
  }

  function drawPast(machine) {
    const palette = colour("layers").split(/\s+/);
    let below = machine.times.map(() => 0), used = 0;
    const layers = machine[controls.elements.stack.value].map((layer) => {
      const fill = layer.isRest ? colour("rest") : palette[used++];
      below = below.map((bytes, index) => bytes + layer.values[index]);
      const value = (_, __, ___, index) => formatSize(layer.values[index]);
      return [{ label: layer.name, fill, stroke: fill, value }, below];
    }).reverse(); // each is painted over the one above it
    if (controls.elements.rss.checked) {
      layers.push([{ label: "summed RSS", stroke: colour("ink"), dash: [2, 4], width: 1.5 }, machine.summedRss]);
    }
    if (machine.limit && machine.limit < 2 * Math.max(...below)) layers.push(limitLine(machine, machine.times));
    draw(document.getElementById("past"), layers.map(([one]) => one), [machine.times, ...layers.map(([, values]) => values)]);
    return below;
  }

  function drawFuture(machine, held) {
    const { forecast } = machine;
    const times = machine.times.concat(forecast.times);
    const ahead = (values) => held.map((bytes, index) => (index === held.length - 1 ? bytes : null)).concat(values);
    const faint = { stroke: colour("rest"), width: 1 };
    const [limit, limits] = limitLine(machine, times);
    draw(document.getElementById("future"), [
      { label: "held", stroke: colour("ink"), width: 2 },
      { label: "forecast", stroke: colour("ink"), width: 2, dash: [6, 4] },
      { label: "fastest", ...faint }, { label: "slowest", ...faint }, limit,
    ], [
      times, held.concat(forecast.times.map(() => null)),
      ahead(forecast.likely), ahead(forecast.high), ahead(forecast.low), limits,
    ], {
      bands: [{ series: [3, 4], fill: `${colour("rest")}66` }],
      top: Math.max(machine.limit, ...held) * 1.08,
      atRest: held.length + Math.max(0, forecast.likely.findLastIndex((bytes) => bytes <= machine.limit)),
    });
  }

  function redraw() {
    plots.forEach((plot) => plot.destroy());
    plots.clear();
    const machine = data.machines[controls.elements.machine.selectedIndex];
    const ahead = document.getElementById("ahead");
    ahead.hidden = !machine.forecast;
    ahead.querySelector("figcaption").textContent = machine.forecast?.summary ?? "";
    const held = drawPast(machine);
    if (machine.forecast) drawFuture(machine, held);
  }

  function onKey(event) {
    const plot = plots.get(event.currentTarget), times = plot.data[0];
    const [first, last] = [times[0], times.at(-1)];
    let { min, max } = plot.scales.x;
    let index = plot.cursor.idx ?? times.length - 1;
    const zoom = { "+": 0.5, "=": 0.5, "-": 2 }[event.key];
    const move = { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity }[event.key];
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (zoom) {
      [min, max] = [min, max].map((edge) => times[index] + (edge - times[index]) * zoom);
    } else if (move) {
      const further = plot.valToIdx(Math.min(last, Math.max(first, times[index] + (move * (max - min)) / 50)));
      index = further === index ? Math.min(times.length - 1, Math.max(0, index + Math.sign(move))) : further;
      const shift = Math.min(0, times[index] - min) + Math.max(0, times[index] - max);
      [min, max] = [min + shift, max + shift];
    } else if (event.key === "Escape") {
      [min, max] = [first, last];
    } else {
      return;
    }
    event.preventDefault();
    plot.batch(() => plot.setScale("x", { min: Math.max(first, min), max: Math.min(last, max) }));
    plot.setCursor({ left: plot.valToPos(times[index], "x"), top: 0 });
  }

  for (const chart of document.querySelectorAll(".chart")) {
    chart.addEventListener("keydown", onKey);
    new ResizeObserver(() => plots.get(chart)?.setSize({ width: chart.clientWidth, height: 300 })).observe(chart);
  }
  controls.addEventListener("change", redraw);
  document.addEventListener("theme", redraw);
})();
