import { drawing, element, fromTemplate, placeAt, setText, shape } from "../dom.js";
import { MIN_POINTS, MAX_POINTS, faultOf, yamlOf } from "./shapes.js";

const SNAP_PIXELS = 10;
const KEY_STEPS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const HINTS = {
  zone: "Click or tap each corner in turn, and drag one to move it. An object is in a zone when its feet are.",
  line: "Click or tap both ends, and drag one to move it. An object crosses a line when its feet do.",
};
const tidy = (fraction) => Math.round(1000 * Math.min(1, Math.max(0, fraction))) / 1000;

/** Draws one zone or line on a camera's picture. It changes nothing in the daemon. */
export class Editor {
  #kind;
  #isFirst;
  #points = [];
  #earlier = [];
  #dragged = null;
  #panel = fromTemplate("editor");
  #sketch = element("div", "sketch layer");
  #outline = this.#sketch.appendChild(element("div", "layer"));
  #handles = [];

  /** `existing` has the points of the camera's zones or lines, by name. */
  constructor(card, kind, existing) {
    this.#kind = kind;
    this.#isFirst = !Object.keys(existing).length;
    const [name, choice] = [this.#find("input"), this.#find("select")];
    this.#find(".hint").textContent = HINTS[kind];
    const place = this.#isFirst ? "this camera" : `this camera's “${kind}s:”`;
    this.#find(".where").textContent = `Paste under ${place} in your configuration`;
    let number = 1;
    while (Object.hasOwn(existing, kind + number)) number++;
    name.value = kind + number;
    name.oninput = () => this.#render();
    choice.append(...Object.keys(existing).map((key) => new Option(key, key)));
    this.#find(".existing").hidden = this.#isFirst;
    choice.onchange = () => {
      name.value = choice.value || kind + number;
      this.#remember();
      // Its last point may repeat the first.
      const points = choice.value ? existing[choice.value] : [];
      this.#points = [...new Map(points.map((point) => [String(point), point])).values()];
      this.#render();
    };
    this.#find(".copy").onclick = () => this.#copy();
    this.#find(".done").onclick = () => this.close();
    this.#find(".undo").onclick = () => {
      this.#points = this.#earlier.pop();
      this.#render();
    };
    this.#sketch.onpointerdown = (event) => this.#press(event);
    this.#sketch.onpointermove = (event) => this.#drag(event);
    this.#sketch.onpointerup = this.#sketch.onpointercancel = () => (this.#dragged = null);
    this.#sketch.onkeydown = (event) => this.#nudge(event);
    card.querySelector(".view").append(this.#sketch);
    card.append(this.#panel);
    this.#render();
    card.scrollIntoView({ block: "nearest" });
  }

  close() {
    this.#sketch.remove();
    this.#panel.remove();
  }

  #press(event) {
    const held = this.#handles.indexOf(event.target);
    if (event.button || !event.isPrimary || (held < 0 && this.#points.length >= MAX_POINTS[this.#kind])) return;
    this.#remember();
    this.#dragged = held < 0 ? this.#points.push(this.#pointOf(event)) - 1 : held;
    this.#sketch.setPointerCapture(event.pointerId);
    this.#render();
  }

  #drag(event) {
    if (this.#dragged === null || !event.isPrimary) return;
    this.#points[this.#dragged] = this.#pointOf(event);
    this.#render();
  }

  #nudge(event) {
    const [step, held] = [KEY_STEPS[event.key], this.#handles.indexOf(event.target)];
    if (!step || held < 0) return;
    event.preventDefault();
    this.#remember();
    this.#points[held] = this.#points[held].map((fraction, axis) => tidy(fraction + 0.005 * step[axis]));
    this.#render();
  }

  /** Near an edge it snaps there, or feet at the frame's bottom would fall just outside. */
  #pointOf({ clientX, clientY }) {
    const { left, top, width, height } = this.#sketch.getBoundingClientRect();
    const fraction = (at, size) => (at < SNAP_PIXELS ? 0 : at > size - SNAP_PIXELS ? 1 : tidy(at / size));
    return [fraction(clientX - left, width), fraction(clientY - top, height)];
  }

  #remember() {
    this.#earlier.push([...this.#points]);
  }

  #render() {
    const [kind, name, points] = [this.#kind, this.#find("input").value, this.#points];
    this.#outline.replaceChildren(drawing([shape(kind === "zone" ? "polygon" : "polyline", points)]));
    for (const handle of this.#handles.splice(points.length)) handle.remove();
    points.forEach((point, index) => {
      this.#handles[index] ??= this.#sketch.appendChild(Object.assign(element("div", "handle"), { tabIndex: 0 }));
      placeAt(this.#handles[index], point);
    });
    const fault = faultOf(kind, name, points);
    const isReady = !fault && points.length >= MIN_POINTS[kind];
    this.#sketch.classList.toggle("wrong", Boolean(fault));
    setText(this.#find(".warning"), fault);
    this.#find("textarea").value = isReady ? yamlOf(kind, name, points, this.#isFirst) : "";
    Object.assign(this.#find(".copy"), { disabled: !isReady, textContent: "Copy YAML" });
    this.#find(".undo").disabled = !this.#earlier.length;
  }

  /** A page on plain http has no navigator.clipboard, unless it is on this machine. */
  async #copy() {
    const text = this.#find("textarea");
    text.select();
    const isCopied = navigator.clipboard
      ? await navigator.clipboard.writeText(text.value).then(() => true, () => document.execCommand("copy"))
      : document.execCommand("copy");
    this.#find(".copy").textContent = isCopied ? "Copied" : "Copy the selected text";
  }

  #find(selector) {
    return this.#panel.querySelector(selector);
  }
}
