// A stacked chart of bytes over time. It is SVG, so that it follows the theme and prints sharply.
class Plot {
  static HEIGHT = 270;
  static LABEL_HEIGHT = 15;
  static TIME_STEPS = [0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200]
    .concat([1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 5000, 20000, 100000].map((days) => days * 86400));

  constructor(box, [from, to], most) {
    const width = Math.max(260, box.clientWidth), height = Plot.HEIGHT;
    Object.assign(this, { from, to, most, left: 54, right: width - 8, top: 8, bottom: height - 38, labels: [] });
    const inside = { x: this.left, y: 0, width: this.right - this.left, height: this.bottom };
    this.area = figure("svg", { ...inside, viewBox: Object.values(inside).join(" ") }); // A nested SVG clips its contents.
    this.svg = figure("svg", { width, height, viewBox: `0 0 ${width} ${height}`, "aria-hidden": true });
    box.replaceChildren(this.svg);
    this.drawSizeAxis();
    this.drawTimeAxis();
    this.svg.append(this.area);
  }

  x(time) { return this.left + ((time - this.from) / (this.to - this.from)) * (this.right - this.left); }
  y(size) { return this.bottom - (size / this.most) * (this.bottom - this.top); }
  timeAt(clientX) {
    const share = (clientX - this.svg.getBoundingClientRect().left - this.left) / (this.right - this.left);
    return this.from + clamp(share, 0, 1) * (this.to - this.from);
  }

  drawSizeAxis() {
    const unit = 1024 ** clamp(Math.floor(Math.log2(this.most / 2) / 10), 0, 4);
    const step = unit * [0.5, 1, 2, 5, 10, 20, 50, 100, 200, 512].find((count) => this.most / (count * unit) <= 6);
    for (let size = 0; size <= this.most; size += step) {
      const y = this.y(size);
      this.svg.append(
        figure("line", { class: "grid", x1: this.left, x2: this.right, y1: y, y2: y }),
        figure("text", { x: this.left - 6, y: y + 4, "text-anchor": "end" }, size ? formatSize(size) : "0"),
      );
    }
  }

  drawTimeAxis() {
    const span = this.to - this.from, room = this.right - this.left, isDeep = this.to > 30 * span;
    const step = Plot.TIME_STEPS.find((seconds) => (seconds / span) * room >= (isDeep ? 125 : 72)) ?? span;
    for (let time = Math.ceil(this.from / step) * step; time <= this.to; time += step) {
      const x = this.x(time), text = figure("text", { class: "tick", y: this.bottom + 17, "text-anchor": "middle" }, formatTime(time, 4));
      this.svg.append(figure("line", { class: "grid", x1: x, x2: x, y1: this.top, y2: this.bottom + 4 }), text);
      text.setAttribute("x", Math.min(x, this.right + 8 - text.getComputedTextLength() / 2));
    }
    const x = (this.left + this.right) / 2;
    this.svg.append(figure("text", { x, y: this.bottom + 33, "text-anchor": "middle" }, "time since the recording began"));
  }

  points(times, sizes) {
    return times.map((time, row) => `${this.x(time).toFixed(1)},${this.y(sizes[row]).toFixed(1)}`);
  }

  line(times, sizes, kind) {
    return this.area.appendChild(figure("polyline", { class: kind, points: this.points(times, sizes).join(" ") }));
  }

  upright(time, kind) { return this.line([time, time], [0, this.most], kind); }

  stretch(from, to, kind) {
    const [x, other] = [this.x(from), this.x(to)].sort((a, b) => a - b);
    return this.area.appendChild(figure("rect", { class: kind, x, width: other - x, y: 0, height: this.bottom }));
  }

  // Draws the bands, and returns each with its lower and upper sizes.
  stack(times, bands) {
    let upper = times.map(() => 0);
    const stacked = bands.map((band) => {
      const lower = upper;
      upper = lower.map((size, row) => size + band.values[row]);
      const outline = [...this.points(times, upper), ...this.points(times, lower).reverse()];
      this.area.append(figure("polygon", { class: `band ${band.tone}`, points: outline.join(" "), "data-name": band.name }));
      return { ...band, lower, upper };
    });
    // Edges are drawn from the top down, so that an empty band does not cover the edge below it.
    for (const band of [...stacked].reverse()) this.line(times, band.upper, `edge ${band.tone}`);
    return stacked;
  }

  // Draws a label at the first of `places` that covers no other. A place is a right end and a baseline.
  label(text, kind, places, mustShow = true) {
    const node = this.svg.appendChild(figure("text", { class: `label ${kind}`, "text-anchor": "end" }, text));
    const width = node.getComputedTextLength();
    const spots = places(width).map(([x, y]) => ({
      x: clamp(x, this.left + width + 3, this.right - 3), y: clamp(y, 12, this.bottom - 4), width,
    }));
    const isFree = (spot) => this.labels.every((other) =>
      Math.abs(other.y - spot.y) >= Plot.LABEL_HEIGHT || spot.x + 6 < other.x - other.width || other.x + 6 < spot.x - width);
    const spot = spots.find(isFree) ?? (mustShow && spots[0]);
    if (!spot) return node.remove();
    this.labels.push(spot);
    filled(node, { x: spot.x, y: spot.y }, []);
  }

  level({ label, tone, size }) {
    const isAbove = size > this.most, y = isAbove ? 0 : this.y(size);
    if (!isAbove) this.line([this.from, this.to], [size, size], `level ${tone}`);
    this.label(isAbove ? `↑ ${label}` : label, tone, () =>
      [y - 5, y + 14, y - 20, y + 29].flatMap((height) => [[0, height], [Infinity, height]]));
  }

  mark({ label, tone, time, size }) {
    if (time < this.from || time > this.to) return;
    const x = this.x(time), y = this.y(size);
    this.svg.append(figure("circle", { class: `dot ${tone}`, cx: x, cy: y, r: 5 }));
    this.label(label, tone, (width) => [[x + width / 2, y - 9], [x - 8, y - 9], [x - 8, y + 16], [x - 8, y - 24]]);
  }

  // Labels a band inside itself, as far right as there is room. Only the legend names a thin band.
  labelBand(times, band, until = this.to) {
    const text = band.note || band.name, rowAt = (x) => Math.max(0, times.findLastIndex((time) => this.x(time) <= x));
    if (!text) return;
    this.label(text.length > 40 ? `${text.slice(0, 39)}…` : text, `on-band ${band.tone}`, (width) => {
      const places = [];
      for (let x = this.x(Math.min(until, times.at(-1))) - 6; x - width > this.left; x -= 12) {
        const rows = [x - width, x - width / 2, x].map(rowAt);
        const roof = Math.max(this.top, ...rows.map((row) => this.y(band.upper[row])));
        const floor = Math.min(...rows.map((row) => this.y(band.lower[row])));
        if (floor - roof >= 12) places.push([x, (roof + floor) / 2 + 4]);
      }
      return places;
    }, false);
  }
}
