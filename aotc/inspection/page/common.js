"use strict";
const { record, sources, profiles } = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const cssColor = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);

// What is on show. `kernels` have their readers and, after a profile, their `timed` entry.
const view = { target: null, program: null, kernels: [], profile: null, picked: -1, matches: null };

// Strings among the children become text nodes, so no name is ever read as markup.
function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.flat());
  return node;
}

const COLORS = ["#3b7ddd", "#e8892b", "#2fa36b", "#b45fd1", "#d6524b", "#1fa8b8", "#b59a1e", "#db6aa5"];
function kindColor(kind) {
  const kinds = Object.keys(view.program.kinds).filter((name) => name !== "pointwise");
  return kind === "pointwise" ? "#8a93a3" : COLORS[kinds.indexOf(kind) % COLORS.length];
}

const digits = (number) => String(Number(number.toPrecision(3)));
function quantity(number, unit = "") {
  const power = Math.max(0, Math.min(Math.floor(Math.log10(Number(digits(number)) || 1) / 3), 5));
  return `${digits(number / 1000 ** power)} ${" kMGTP"[power].trim()}${unit}`.trim();
}
function duration(seconds) {
  const [scale, unit] = seconds >= 1 ? [1, "s"] : seconds >= 1e-3 ? [1e3, "ms"] : [1e6, "µs"];
  return `${digits(seconds * scale)} ${unit}`;
}
const percent = (share) => `${digits(100 * share)}%`;
const operatorOf = (label) => label.split(" ", 1)[0];
const linkTo = (number) => `#${encodeURIComponent(view.target)}/${number}`;

// Pairs with no value are left out.
const facts = (pairs) =>
  pairs.filter(([, value]) => value).map(([name, value]) => element("div", {}, element("dt", {}, name), element("dd", {}, value)));
