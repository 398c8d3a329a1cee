import { drawing, element, fromHtml, placeAt, shape } from "../dom.js";
import { MAX_CORNERS } from "./shapes.js";

// In pixels. A drag takes hold of a corner from farther away than a tap selects it, so corners can be tapped in close
// together and are still easy to move.
const REACH = { mouse: { tap: 6, drag: 14, slip: 3 }, finger: { tap: 12, drag: 28, slip: 6 } };
const SNAP_PIXELS = 8;
const MIN_EDGE_FOR_PLUS = 56;
const KEY_STEPS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const FIRST_SHAPES = { line: [[0.5, 0.2], [0.5, 0.8]], area: [[0.3, 0.3], [0.7, 0.3], [0.7, 0.7], [0.3, 0.7]] };
const tidy = (fraction) => Math.round(1000 * Math.min(1, Math.max(0, fraction))) / 1000;
const between = (a, b) => [0, 1].map((axis) => tidy((a[axis] + b[axis]) / 2));

/** The points of one shape on a camera's picture, for a mouse, a finger or the keyboard. */
export class Sketch {
  layer = fromHtml(`<div class="sketch layer"><div class="layer"></div></div>`);
  tools = fromHtml(`<div class="row tools">
    <button type="button" class="add"></button>
    <button type="button" class="delete">Delete corner</button>
    <button type="button" class="undo">Undo</button>
  </div>`);
  points;
  #isLine;
  #isNew;
  #onChange;
  #earlier = [];
  #handles = [];
  #selected = -1;
  #press = null;

  /** `onChange` may return more nodes to draw. Call `render` once the layer is on the page. */
  constructor(points, isLine, onChange) {
    // The last point may repeat the first.
    this.points = points.filter((point, index) => String(point) !== String(points[(index + 1) % points.length]));
    [this.#isLine, this.#isNew, this.#onChange] = [isLine, !points.length, onChange];
    this.layer.onpointerdown = (event) => this.#down(event);
    this.layer.onpointermove = (event) => this.#move(event);
    this.layer.onpointerup = (event) => this.#up(event);
    this.layer.onpointercancel = () => (this.#press = null);
    this.layer.onkeydown = (event) => this.#key(event);
    this.#tool("add").onclick = () => this.#add();
    this.#tool("delete").onclick = () => this.#delete();
    this.#tool("undo").onclick = () => {
      this.points = this.#earlier.pop();
      this.render();
    };
  }

  render() {
    const points = this.points;
    this.#selected = Math.min(this.#selected, points.length - 1);
    this.layer.firstChild.replaceChildren(
      drawing([shape(this.#isLine ? "polyline" : "polygon", points)]),
      ...this.#pluses().map(({ point }) => placeAt(element("span", "plus"), point)),
      ...(this.#onChange() ?? []),
    );
    for (const handle of this.#handles.splice(points.length)) handle.remove();
    points.forEach((point, index) => {
      const handle = (this.#handles[index] ??= this.layer.appendChild(element("button", "handle")));
      const [across, down] = point.map((fraction) => (100 * fraction).toFixed(1));
      handle.ariaLabel = `${this.#isLine ? "End" : "Corner"} ${index + 1}, ${across}% across and ${down}% down`;
      handle.onfocus = () => this.#select(index);
      placeAt(handle, point);
    });
    const first = this.#isLine ? "Start with a line" : "Start with a box";
    this.#tool("add").textContent = points.length < 2 ? first : "Add corner";
    this.#tool("add").hidden = this.#isLine && points.length === 2;
    this.#tool("add").disabled = points.length >= MAX_CORNERS;
    this.#tool("delete").hidden = this.#isLine || !points.length;
    this.#tool("undo").disabled = !this.#earlier.length;
    this.#select(this.#selected);
  }

  #select(index) {
    this.#selected = index;
    this.#handles.forEach((handle, other) => handle.classList.toggle("selected", other === index));
    this.#tool("delete").disabled = index < 0;
  }

  #down(event) {
    if (event.button || !event.isPrimary) return;
    // Or the browser would take the focus from the corner.
    event.preventDefault();
    const reach = REACH[event.pointerType === "mouse" ? "mouse" : "finger"];
    this.#press = { at: this.#pixelsOf(event), reach, held: null };
    this.layer.setPointerCapture(event.pointerId);
  }

  #move(event) {
    const [press, at] = [this.#press, this.#pixelsOf(event)];
    if (!press || !event.isPrimary || (!press.held && distance(at, press.at) < press.reach.slip)) return;
    if (!press.held) {
      this.#remember();
      let index = this.#cornerNear(press.at, press.reach.drag) ?? this.#place(press.at, press.reach);
      // A line is drawn in one stroke.
      if (this.#isLine && this.points.length === 1) index = this.points.push(this.points[0]) - 1;
      press.held = { index, from: this.#inPixels(this.points[index]) };
    }
    const { index, from } = press.held;
    this.points[index] = this.#pointAt(from.map((start, axis) => start + at[axis] - press.at[axis]));
    this.#focus(index);
  }

  #up(event) {
    const press = this.#press;
    if (!event.isPrimary) return;
    this.#press = null;
    if (!press || press.held) return;
    const near = this.#cornerNear(press.at, press.reach.tap);
    if (near === null) this.#remember();
    this.#focus(near ?? this.#place(press.at, press.reach));
  }

  #key(event) {
    const [step, index] = [KEY_STEPS[event.key], this.#selected];
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (step) {
      this.#remember();
      const size = event.shiftKey ? 0.05 : 0.005;
      this.points[index] = this.points[index].map((fraction, axis) => tidy(fraction + size * step[axis]));
      this.render();
    } else if (["Delete", "Backspace"].includes(event.key)) this.#delete();
    else if (["Insert", "+"].includes(event.key)) this.#add();
    else return;
    event.preventDefault();
  }

  /** Adds a point there, or moves the nearest one if there is no room for more. Returns its index. */
  #place(at, reach) {
    const [points, point] = [this.points, this.#pointAt(at)];
    if (points.length >= (this.#isLine ? 2 : MAX_CORNERS)) {
      const index = this.#cornerNear(at, Infinity);
      points[index] = point;
      return index;
    }
    const plus = this.#pluses().find((other) => distance(this.#inPixels(other.point), at) <= reach.tap);
    // A new shape is drawn corner by corner. In an old one, a corner goes where it makes the shortest detour.
    const detours = this.#edges().map(([a, b]) => distance(a, at) + distance(at, b) - distance(a, b));
    const index = plus?.index ?? (this.#isNew ? points.length : detours.indexOf(Math.min(...detours)) + 1);
    points.splice(index, 0, point);
    return index;
  }

  /** Halves the edge after the selected corner. */
  #add() {
    const points = this.points;
    if (points.length >= (this.#isLine ? 2 : MAX_CORNERS)) return;
    this.#remember();
    if (points.length < 2) {
      this.points = [...FIRST_SHAPES[this.#isLine ? "line" : "area"]];
      this.#isNew = false;
      return this.#focus(0);
    }
    const index = Math.max(this.#selected, 0);
    points.splice(index + 1, 0, between(points[index], points[(index + 1) % points.length]));
    this.#focus(index + 1);
  }

  #delete() {
    if (this.#isLine) return;
    this.#remember();
    this.points.splice(this.#selected, 1);
    this.#focus(Math.max(0, this.#selected - 1));
  }

  #focus(index) {
    this.#selected = index;
    this.render();
    (this.#handles[index] ?? this.#tool("add")).focus({ preventScroll: true });
  }

  /** The middles of the edges that have room for a "+". */
  #pluses() {
    if (this.points.length < 3 || this.points.length >= MAX_CORNERS) return [];
    return this.#edges().flatMap(([a, b], index) => {
      const point = between(this.points[index], this.points[(index + 1) % this.points.length]);
      return distance(a, b) < MIN_EDGE_FOR_PLUS ? [] : [{ point, index: index + 1 }];
    });
  }

  #edges() {
    const corners = this.points.map((point) => this.#inPixels(point));
    return corners.map((corner, index) => [corner, corners[(index + 1) % corners.length]]);
  }

  #cornerNear(at, reach) {
    const distances = this.points.map((point) => distance(this.#inPixels(point), at));
    const least = Math.min(...distances);
    return least <= reach ? distances.indexOf(least) : null;
  }

  /** Near an edge it snaps there, or feet at the frame's bottom would fall just outside. */
  #pointAt(at) {
    const sizes = this.#inPixels([1, 1]);
    return sizes.map((size, axis) => (at[axis] < SNAP_PIXELS ? 0 : at[axis] > size - SNAP_PIXELS ? 1 : tidy(at[axis] / size)));
  }

  #inPixels([x, y]) {
    return [x * this.layer.clientWidth, y * this.layer.clientHeight];
  }

  #pixelsOf({ clientX, clientY }) {
    const { left, top } = this.layer.getBoundingClientRect();
    return [clientX - left, clientY - top];
  }

  #remember() {
    this.#earlier.push([...this.points]);
  }

  #tool(name) {
    return this.tools.querySelector(`.${name}`);
  }
}

const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
