// The address holds the target and the picked kernel, so links and the back button work.
function showTarget(target) {
  const program = record.targets[target] ?? null, profile = profiles[target] ?? null;
  const kernels = (program?.kernels ?? []).map((kernel) => ({ ...kernel, readers: [] }));
  kernels.forEach((kernel, number) => kernel.reads.forEach((source) => kernels[source].readers.push(number)));
  for (const timed of profile?.groups ?? []) kernels[timed.group].timed = timed;
  Object.assign(view, { target, program, kernels, profile, matches: null });
  assignLanes();

  const files = Object.values(record.files ?? {}), nodes = Object.values(record.operators ?? {});
  const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);
  byId("figures").replaceChildren(...facts([
    ["ONNX nodes", sum(nodes) && sum(nodes).toLocaleString("en")],
    ["kernels", kernels.length && kernels.length.toLocaleString("en")],
    ["work", program?.flops && quantity(program.flops, "FLOP")],
    ["parameters", record.parameters && quantity(record.parameters)],
    ["on disk", files.length && quantity(sum(files), "B")],
    ["arena", program && quantity(program.arena_bytes, "B")],
    ["precision", record.precision],
    [profile?.emulated ? "estimated run" : "a run", profile && duration(profile.run_seconds ?? profile.estimated_seconds)],
  ]));
  Object.assign(byId("target"), { value: target, hidden: !program });
  byId("search").value = byId("found").textContent = "";
  byId("arena-note").textContent = program?.arena_bytes ? `at most ${quantity(program.peak_live_bytes, "B")} live` : "";
  byId("roofline-note").textContent = !profile ? "" : profile.emulated ? "estimates: no card was timed" :
    profile.limits ? `peak ${quantity(profile.limits.flops_per_second, "FLOP/s")}, threads: ${profile.threads}` : "the card's limits are not measured";
}

function draw() {
  drawGraph();
  drawArena();
  drawRoofline();
}

function followAddress() {
  const targets = Object.keys(record.targets), [name, number] = location.hash.slice(1).split("/");
  const target = targets.find((each) => encodeURIComponent(each) === name) ?? view.target ?? targets[0] ?? "";
  if (target !== view.target) showTarget(target);
  view.picked = /^\d+$/.test(number) && number < view.kernels.length ? Number(number) : -1;
  drawGraph(); // which gives the list its height
  if (view.picked >= 0) reveal(view.picked);
  draw();
  drawDetails();
}

function search() {
  const words = byId("search").value.toLowerCase();
  const has = (kernel) => [kernel.kind, ...kernel.nodes, ...kernel.inputs].some((text) => text.toLowerCase().includes(words));
  const numbers = view.kernels.flatMap((kernel, number) => (has(kernel) ? [number] : []));
  view.matches = words ? new Set(numbers) : null;
  byId("found").textContent = words ? `${numbers.length} found; Enter picks the next` : "";
  if (words && numbers.length) reveal(numbers[0]);
  drawGraph();
}

byId("target").append(...Object.keys(record.targets).map((name) => element("option", {}, name)));
byId("target").onchange = ({ target }) => (location.hash = encodeURIComponent(target.value));
byId("search").oninput = search;
byId("search").onkeydown = ({ key }) => {
  const numbers = [...(view.matches ?? [])];
  if (key === "Enter" && numbers.length) location.hash = linkTo(numbers.find((number) => number > view.picked) ?? numbers[0]);
};
byId("graph").onscroll = drawGraph;
byId("graph").onkeydown = (event) => {
  const next = view.picked + { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!view.kernels[next]) return;
  event.preventDefault();
  location.replace(linkTo(next));
  byId("graph").focus();
};
byId("graph").onclick = () => setTimeout(() => byId("graph").focus());
addEventListener("hashchange", followAddress);
addEventListener("resize", draw);
matchMedia("(prefers-color-scheme: dark)").onchange = draw;
followAddress();
