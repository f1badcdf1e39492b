// The kernels in the order in which they run, each tensor a line down to its readers. Only the rows in
// sight exist, so the page is as quick for thousands as for ten.
const ROW = 30, MOST_LANES_WIDTH = 150, MOST_CHIPS = 24;
const lanes = { count: 1, spacing: 14 };

// A tensor keeps its lane until its last reader, which may then use that lane itself.
function assignLanes() {
  const freeFrom = [];
  view.kernels.forEach((kernel, number) => {
    const free = freeFrom.findIndex((row) => row <= number);
    kernel.lane = free < 0 ? freeFrom.length : free;
    freeFrom[kernel.lane] = kernel.readers.at(-1) ?? number + 1;
  });
  lanes.count = freeFrom.length;
  lanes.spacing = Math.min(14, MOST_LANES_WIDTH / lanes.count);
}

function shape(tag, attributes) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

function drawEdges(first, end, width) {
  const svg = shape("svg", { width, height: (end - first) * ROW });
  svg.style.top = `${first * ROW}px`;
  const x = (number) => 10 + view.kernels[number].lane * lanes.spacing;
  const y = (number) => (Math.min(Math.max(number, first - 2), end + 2) - first + 0.5) * ROW;
  const paths = { plain: "", picked: "" };
  view.kernels.slice(0, end).forEach((kernel, from) => {
    for (const to of kernel.readers.filter((reader) => reader >= first)) {
      const bend = `C${x(from)} ${y(to) - ROW / 2} ${x(to)} ${y(to) - ROW / 2} ${x(to)} ${y(to)}`;
      paths[from === view.picked || to === view.picked ? "picked" : "plain"] += `M${x(from)} ${y(from)}V${y(to) - ROW}${bend}`;
    }
  });
  svg.append(
    shape("path", { d: paths.plain, stroke: cssColor("dim"), "stroke-opacity": 0.55, "stroke-width": 1.3 }),
    shape("path", { d: paths.picked, stroke: cssColor("accent"), "stroke-width": 2.5 }),
  );
  for (let number = first; number < end; number++)
    svg.append(shape("circle", { cx: x(number), cy: y(number), r: 4.5, fill: kindColor(view.kernels[number].kind) }));
  return svg;
}

function drawRow(number, indent, greatestCost) {
  const kernel = view.kernels[number], cost = costOf(kernel);
  const chips = kernel.nodes.slice(0, MOST_CHIPS).map((label) => element("span", { className: "chip", title: label }, operatorOf(label)));
  const row = element(
    "a",
    { className: "row", href: linkTo(number), tabIndex: -1 },
    element("span", { className: "group" }, element("b", {}, kernel.kind), chips),
    kernel.inputs.length ? element("span", { className: "input" }, `← ${kernel.inputs.join(", ")}`) : [],
    element("small", { className: "dim" }, kernel.output.replace("float32 ", "")),
    element("span", { className: "cost" }, !cost ? "" : view.profile ? duration(cost) : quantity(cost, "FLOP")),
  );
  row.classList.toggle("picked", number === view.picked);
  row.classList.toggle("faded", view.matches !== null && !view.matches.has(number));
  Object.assign(row.style, { top: `${number * ROW}px`, paddingLeft: `${indent}px` });
  row.style.setProperty("--kind", kindColor(kernel.kind));
  row.style.setProperty("--share", percent(cost / greatestCost));
  return row;
}

const costOf = (kernel) => (view.profile ? kernel.timed?.seconds ?? 0 : kernel.flops);

function drawGraph() {
  const pane = byId("graph"), count = view.kernels.length;
  byId("rows").style.height = `${count * ROW}px`;
  const first = Math.max(Math.floor(pane.scrollTop / ROW) - 10, 0);
  const end = Math.min(Math.ceil((pane.scrollTop + pane.clientHeight) / ROW) + 10, count);
  const indent = 14 + lanes.count * lanes.spacing;
  const greatestCost = view.kernels.reduce((most, kernel) => Math.max(most, costOf(kernel)), 0) || 1;
  const rows = Array.from({ length: end - first }, (_, offset) => drawRow(first + offset, indent, greatestCost));
  byId("rows").replaceChildren(...rows, drawEdges(first, end, indent));
}

function reveal(number) {
  const pane = byId("graph"), top = number * ROW;
  if (top < pane.scrollTop || top + ROW > pane.scrollTop + pane.clientHeight) pane.scrollTop = top - pane.clientHeight / 2;
}
