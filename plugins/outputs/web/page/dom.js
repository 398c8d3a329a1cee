// Names are the user's own text, so they only ever go in as text nodes.

export const fromTemplate = (id) => document.getElementById(id).content.firstElementChild.cloneNode(true);

export function element(tag, className, text = "") {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

/** A screen reader reads a live region out at each change. */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

export function setPill(node, text, tone) {
  setText(node, text);
  node.dataset.tone = tone;
}

export const percent = (fraction) => `${100 * fraction}%`;

export function placeAt(node, [x, y]) {
  Object.assign(node.style, { left: percent(x), top: percent(y) });
  return node;
}

function svg(tag, attributes) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

/** Points are fractions of the picture. */
export const shape = (tag, points, className = "") => svg(tag, { points: points.join(" "), class: className });

export function drawing(shapes) {
  const node = svg("svg", { viewBox: "0 0 1 1", preserveAspectRatio: "none" });
  node.append(...shapes);
  return node;
}
