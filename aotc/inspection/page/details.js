// The panel that describes the picked kernel, or else the whole.
const TOKEN = /(\/\*[^]*?\*\/|\/\/.*)|(^\s*#\s*\w+|\b(?:const|static|inline|void|for|if|else|while|return|typedef|struct|switch|case|int|float|double|char|u?int\d+_t)\b)|(\b\d[\w.]*)/m;
const TOKEN_CLASSES = [null, "comment", "keyword", "number"]; // as `split` gives the plain text and the groups

function highlighted(code) {
  const pre = element("pre", {});
  code.split(TOKEN).forEach((text, position) => {
    const className = TOKEN_CLASSES[position % TOKEN_CLASSES.length];
    if (text) pre.append(className ? element("span", { className }, text) : text);
  });
  return pre;
}

const table = (rows) => element("table", {}, rows.map((cells) => element("tr", {}, cells.map((cell) => element("td", {}, cell)))));
const section = (title, rows) => (rows.length ? [element("h3", {}, title), table(rows)] : []);
const kernelLinks = (numbers) => numbers.flatMap((number) => [element("a", { href: linkTo(number) }, `${view.kernels[number].kind} ${number + 1}`), ", "]).slice(0, -1);

function describeKernel(number) {
  const kernel = view.kernels[number], { timed } = kernel, code = sources[view.target];
  const rate = (amount, unit) => timed?.seconds && amount && quantity(amount / timed.seconds, unit);
  const symbols = new Set(kernel.symbols.flatMap((symbol) => [symbol, ...(code[symbol]?.match(/\baotc_\w+/g) ?? [])]));
  const listings = [...symbols].filter((symbol) => Object.hasOwn(code, symbol));
  const connections = [
    ["inputs", kernel.inputs.join(", ")],
    ["reads", kernelLinks(kernel.reads)],
    ["read by", kernelLinks(kernel.readers)],
  ];
  return [
    element("h2", {}, `${kernel.kind} ${number + 1}`, element("small", {}, `of ${view.kernels.length} kernels`), element("a", { href: linkTo("") }, element("small", {}, "overview"))),
    element("dl", {}, facts([
      ["output", kernel.output],
      ["work", kernel.flops && quantity(kernel.flops, "FLOP")],
      ["weights", kernel.weight_bytes && quantity(kernel.weight_bytes, "B")],
      [view.profile?.emulated ? "estimated time" : "time", timed && `${duration(timed.seconds)} (${percent(timed.share)})`],
      ["rate", rate(timed?.flops, "FLOP/s")],
      ["traffic", rate(timed?.bytes_moved, "B/s")],
      [`of ${timed?.bound} limit`, timed?.floor_seconds && timed.seconds && percent(timed.floor_seconds / timed.seconds)],
    ])),
    ...section("ONNX nodes", kernel.nodes.map((label) => [operatorOf(label), label.slice(operatorOf(label).length + 2, -1)])),
    ...section("Connections", connections.filter(([, value]) => value.length)),
    ...listings.map((symbol, position) => element("details", { open: !position }, element("summary", {}, `${symbol}.c`), highlighted(code[symbol]))),
  ];
}

function describeWhole() {
  const sizes = (shape) => (shape ? shape.map((size) => size ?? "?").join(" × ") || "scalar" : "any rank");
  const tensors = (specs) => specs.map(({ dtype, name, shape }) => [dtype, name, sizes(shape)]);
  const counts = (counted) => Object.entries(counted ?? {}).map(([name, count]) => [String(count), name]);
  const typical = record.inputs.filter((input) => input.typical_shape && String(input.typical_shape) !== String(input.shape));
  return [
    element("h2", {}, "Overview", element("small", {}, view.kernels.length ? "Pick a kernel to see its ONNX nodes and its code." : "")),
    ...(record.problem ? [element("h3", {}, "It will not build"), element("pre", { className: "problem" }, record.problem)] : []),
    ...section("Inputs", tensors(record.inputs)),
    ...section("Outputs", tensors(record.outputs)),
    ...section("States", record.states.map(({ input, output }) => [input, `from ${output}`])),
    ...section("Work and memory are for these sizes", typical.map(({ name, typical_shape }) => [name, sizes(typical_shape)])),
    ...section("The profile is for these sizes", Object.entries(view.profile?.inputs ?? {}).map(([name, shape]) => [name, sizes(shape)])),
    ...section("Kernels", counts(view.program?.kinds)),
    ...section("Operators", counts(record.operators)),
  ];
}

function drawDetails() {
  byId("details").replaceChildren(...(view.picked < 0 ? describeWhole() : describeKernel(view.picked)));
  byId("details").scrollTop = 0;
}
