// Turns the mouse, fingers and keys on a chart into calls of `chart`: show(range), zoom(factor),
// read(time) and step(rows). chart.plot is the plot as it stands.
function listenForZoom(box, chart) {
  const SHORTEST_DRAG = 8; // A drag of fewer pixels is a tap.
  const pointers = new Map();
  let selection = null, isPinch = false;

  function clearSelection() {
    selection?.remove();
    selection = null;
  }

  // Zooms so that each finger stays on the time that it first touched.
  function pinch() {
    const [a, b] = pointers.values(), { plot } = chart;
    const secondsAPixel = (b.time - a.time) / (b.x - a.x);
    if (!(secondsAPixel > 0 && secondsAPixel < Infinity)) return;
    const from = a.time - (a.x - box.getBoundingClientRect().left - plot.left) * secondsAPixel;
    chart.show([from, from + (plot.right - plot.left) * secondsAPixel]);
  }

  box.addEventListener("pointerdown", (event) => {
    if (event.button) return;
    const time = chart.plot.timeAt(event.clientX);
    box.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, { began: event.clientX, x: event.clientX, time });
    isPinch = pointers.size > 1;
    chart.read(time);
  });
  box.addEventListener("pointermove", (event) => {
    const pointer = pointers.get(event.pointerId), time = chart.plot.timeAt(event.clientX);
    if (!pointer) return chart.read(time);
    pointer.x = event.clientX;
    clearSelection();
    if (pointers.size > 1) pinch();
    else if (!isPinch) selection = chart.plot.stretch(pointer.time, time, "selection");
  });
  for (const ending of ["pointerup", "pointercancel"]) {
    box.addEventListener(ending, (event) => {
      const pointer = pointers.get(event.pointerId);
      pointers.delete(event.pointerId);
      clearSelection();
      if (ending === "pointerup" && pointer && !isPinch && Math.abs(event.clientX - pointer.began) >= SHORTEST_DRAG) {
        chart.show([pointer.time, chart.plot.timeAt(event.clientX)].sort((a, b) => a - b));
      }
    });
  }
  box.addEventListener("pointerleave", (event) => event.pointerType === "mouse" && chart.read(null));
  box.addEventListener("dblclick", () => chart.show(null));

  const KEYS = {
    "+": () => chart.zoom(0.5), "=": () => chart.zoom(0.5), "-": () => chart.zoom(2), Escape: () => chart.show(null),
    ArrowLeft: () => chart.step(-1), ArrowRight: () => chart.step(1),
    Home: () => chart.step(-Infinity), End: () => chart.step(Infinity),
  };
  box.addEventListener("keydown", (event) => {
    if (!Object.hasOwn(KEYS, event.key) || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    KEYS[event.key]();
  });
}
