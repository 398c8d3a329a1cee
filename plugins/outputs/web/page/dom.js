// Names are the user's own text, so they only ever go in as text nodes.

/** For the page's own fixed markup. Nothing that a user wrote may be in it. */
export function fromHtml(markup) {
  return Object.assign(document.createElement("template"), { innerHTML: markup }).content.firstElementChild;
}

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

export const sentence = (text) => text[0].toUpperCase() + text.slice(1) + (/[.?]$/.test(text) ? "" : ".");

const TOAST_MS = { good: 3000, bad: 10_000 };
let toastTimer;

export function toast(text, tone = "good") {
  const node = document.getElementById("toast");
  setPill(node, text, tone);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => setText(node, ""), TOAST_MS[tone]);
}

/** Asks before something is lost. Resolves to true for `yes`, and to false for `no` and Escape. */
export function ask(question, yes, no = "Cancel") {
  const dialog = document.getElementById("question");
  for (const [selector, text] of [["h2", question], [".danger", yes], [".cancel", no]]) {
    dialog.querySelector(selector).textContent = text;
  }
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes")));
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
