// The arena and the roofline. A click on either picks the nearest kernel.
const MARGIN = { left: 58, right: 10, top: 8, bottom: 32 };

function startPlot(id) {
  const canvas = byId(id), { clientWidth: width, clientHeight: height } = canvas, scale = devicePixelRatio;
  Object.assign(canvas, { width: width * scale, height: height * scale });
  const pen = canvas.getContext("2d"), marks = [];
  pen.scale(scale, scale);
  pen.font = "11px system-ui, sans-serif";
  pen.textBaseline = "middle";
  canvas.onclick = ({ offsetX, offsetY }) => {
    const outside = (at, start, size) => Math.max(start - at, at - start - size, 0);
    const distance = (mark) => Math.hypot(outside(offsetX, mark.x, mark.width), outside(offsetY, mark.y, mark.height));
    const nearest = marks.reduce((best, mark) => (distance(mark) < distance(best) ? mark : best), marks[0]);
    if (nearest && distance(nearest) < 20) location.hash = linkTo(nearest.number);
  };
  const plot = {
    pen,
    marks,
    // Both take a share of the axis, from 0 to 1.
    x: (share) => MARGIN.left + share * (width - MARGIN.left - MARGIN.right),
    y: (share) => height - MARGIN.bottom - share * (height - MARGIN.top - MARGIN.bottom),
    text(words, x, y, textAlign = "center") {
      Object.assign(pen, { textAlign, fillStyle: cssColor("dim") }).fillText(words, x, y);
    },
    line(points, color, dashes = []) {
      Object.assign(pen, { strokeStyle: cssColor(color), lineWidth: 1 }).setLineDash(dashes);
      pen.stroke(new Path2D(`M${points.map(([x, y]) => `${plot.x(x)} ${plot.y(y)}`).join("L")}`));
      pen.setLineDash([]);
    },
    axes(xTicks, yTicks, title) {
      for (const [share, label] of yTicks) {
        plot.line([[0, share], [1, share]], "line");
        plot.text(label, MARGIN.left - 6, plot.y(share), "right");
      }
      for (const [share, label] of xTicks) plot.text(label, plot.x(share), plot.y(0) + 10, share < 1 ? "center" : "right");
      plot.text(title, plot.x(0.5), height - 7);
    },
    say: (...lines) => lines.forEach((words, row) => plot.text(words, width / 2, height / 2 + 16 * row - 16)),
  };
  return plot;
}

function drawArena() {
  const plot = startPlot("arena"), { pen } = plot, total = view.program?.arena_bytes, count = view.kernels.length;
  if (!total) return plot.say("No tensor needs the arena.");
  const ticks = [0, 0.5, 1];
  plot.axes(ticks.map((s) => [s, Math.round(s * count)]), ticks.map((s) => [s, quantity(s * total, "B")]), "kernels, in order");
  view.kernels.forEach((kernel, number) => {
    for (const { offset, bytes, last } of kernel.buffers) {
      const x = plot.x(number / count), y = plot.y((offset + bytes) / total);
      const width = plot.x((last + 1) / count) - x, height = plot.y(offset / total) - y;
      pen.fillStyle = kindColor(kernel.kind);
      pen.fillRect(x, y, Math.max(width - 0.7, 0.6), Math.max(height - 0.7, 0.6));
      plot.marks.push({ number, x, y, width, height });
    }
  });
  if (view.picked >= 0) plot.line([0, 1].map((y) => [(view.picked + 0.5) / count, y]), "ink", [3, 3]);
  pen.strokeStyle = cssColor("ink");
  for (const { number, x, y, width, height } of plot.marks) if (number === view.picked) pen.strokeRect(x, y, width, height);
}

// A logarithmic axis that holds the values.
function decades(values) {
  const logs = values.map(Math.log10).sort((a, b) => a - b);
  const low = Math.floor(logs[0] - 0.05), high = Math.ceil(logs.at(-1) + 0.05);
  const share = (value) => (Math.log10(value) - low) / (high - low);
  const ticks = Array.from({ length: high - low + 1 }, (_, step) => 10 ** (low + step));
  return { share, low: 10 ** low, high: 10 ** high, ticks: ticks.map((value) => [share(value), quantity(value)]) };
}

function drawRoofline() {
  const plot = startPlot("roofline"), { pen } = plot, limits = view.profile?.limits;
  if (!view.profile) return plot.say("Run aotc profile on the bundle,", "then write this page again.");
  const points = view.kernels.flatMap(({ timed, kind }, number) =>
    timed?.flops && timed.seconds ? [{ number, kind, share: timed.share, intensity: timed.flops / timed.bytes_moved, rate: timed.flops / timed.seconds / 1e9 }] : [],
  );
  if (!points.length) return plot.say("The profile has no counts of products.");
  const peak = limits ? limits.flops_per_second / 1e9 : points[0].rate;
  const roofs = limits ? { memory: limits.memory_bytes_per_second / 1e9, cache: Math.max(...limits.bandwidths.map(([, rate]) => rate / 1e9)) } : {};
  const x = decades([...points.map((point) => point.intensity), ...Object.values(roofs).map((rate) => peak / rate)]);
  const y = decades([...points.map((point) => point.rate), peak, peak / 5]);
  plot.axes(x.ticks, y.ticks, "GFLOP/s against FLOP per byte");
  for (const [name, rate] of Object.entries(roofs)) {
    const start = Math.max(x.low, y.low / rate), corners = [[start, start * rate], [peak / rate, peak], [x.high, peak]];
    plot.line(corners.map(([a, b]) => [x.share(a), y.share(b)]), name === "memory" ? "ink" : "dim", name === "memory" ? [] : [4, 3]);
    const [sample, height] = name === "memory" ? ["──", 9] : ["- - -", 22];
    plot.text(`${name} ${digits(rate)} GB/s ${sample}`, plot.x(1), plot.y(0) - height, "right");
  }
  for (const point of points.sort((a, b) => (a.number === view.picked) - (b.number === view.picked))) {
    const mark = { number: point.number, x: plot.x(x.share(point.intensity)), y: plot.y(y.share(point.rate)), width: 0, height: 0 };
    pen.beginPath();
    pen.arc(mark.x, mark.y, 2 + 12 * Math.sqrt(point.share), 0, 2 * Math.PI);
    Object.assign(pen, { fillStyle: `${kindColor(point.kind)}b0`, strokeStyle: cssColor("ink"), lineWidth: 2 }).fill();
    if (point.number === view.picked) pen.stroke();
    plot.marks.push(mark);
  }
}
