// Helpers for the page's scripts. Names come from the user, so they become text and never markup.
"use strict";
const data = JSON.parse(document.getElementById("data").textContent);

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}
const element = (tag, attributes, ...children) => filled(document.createElement(tag), attributes, children);
const figure = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const clamp = (value, least, most) => Math.max(least, Math.min(most, value));

// Rounds as units.py does, so that a size reads the same in a chart as in the text.
function formatSize(bytes) {
  const power = clamp(Math.floor(Math.log2(Math.max(1, bytes)) / 10), 0, 4), value = bytes / 1024 ** power;
  return `${value >= 99.5 ? Math.round(value) : +value.toPrecision(2)} ${["B", "KB", "MB", "GB", "TB"][power]}`;
}

function formatTime(seconds, mostParts = 2) {
  const tenths = Math.round(seconds * 10), whole = Math.floor(tenths / 10);
  if (whole < 120) return tenths ? `${tenths / 10} s` : "0";
  const parts = [
    [Math.floor(whole / 86400), "d"], [Math.floor(whole / 3600) % 24, "h"],
    [Math.floor(whole / 60) % 60, "min"], [(tenths % 600) / 10, "s"],
  ];
  const first = parts.findIndex(([count]) => count);
  return parts.slice(first, first + mostParts).filter(([count]) => count).map((part) => part.join(" ")).join(" ");
}

// Folded sections are opened for printing, since nobody can click on paper.
addEventListener("beforeprint", () => {
  const closed = document.querySelectorAll("details:not([open])");
  closed.forEach((details) => (details.open = true));
  addEventListener("afterprint", () => closed.forEach((details) => (details.open = false)), { once: true });
});
