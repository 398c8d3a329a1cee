import { drawing, element, percent, placeAt, shape } from "../dom.js";

const TRAIL_SECONDS = 4;
const TAG_PIXELS = 110;
// Steps of the golden angle keep neighbouring tracks' colours apart.
const colourOf = (found) => `hsl(${(20 + 137.5 * (found.track ?? found.class_id)) % 360} 85% 66%)`;

/** The boxes and trails over a camera's picture. */
export class Overlay {
  #layer;
  #trails = new Map();

  constructor(layer) {
    this.#layer = layer;
  }

  show({ detections, width, height, time }) {
    const boxes = [];
    const shapes = [];
    for (const [track, trail] of this.#trails) {
      const recent = trail.filter((step) => Math.abs(time - step.time) < TRAIL_SECONDS);
      if (recent.length) this.#trails.set(track, recent);
      else this.#trails.delete(track);
    }
    for (const found of detections) {
      const edges = found.box.map((edge, index) => edge / (index % 2 ? height : width));
      boxes.push(boxOf(found, edges));
      if (found.track === undefined) continue;
      const trail = [...(this.#trails.get(found.track) ?? []), { time, point: [(edges[0] + edges[2]) / 2, edges[3]] }];
      this.#trails.set(found.track, trail);
      shapes.push(shape("polyline", trail.map((step) => step.point), "trail"));
      shapes.at(-1).style.color = colourOf(found);
    }
    this.#layer.replaceChildren(drawing(shapes), ...boxes);
    this.#layer.classList.toggle("crowded", boxes.length * TAG_PIXELS > this.#layer.clientWidth);
  }
}

export function boxAt([left, top, right, bottom], colour, text) {
  const node = placeAt(element("div", "box"), [left, top]);
  Object.assign(node.style, { width: percent(right - left), height: percent(bottom - top), color: colour });
  node.style.setProperty("--hue", colour);
  node.classList.toggle("high", top < 0.1);
  node.classList.toggle("far", left > 0.65);
  node.append(element("span", "tag", text));
  return node;
}

function boxOf(found, edges) {
  const node = boxAt(edges, colourOf(found), found.label);
  node.classList.toggle("unsure", Boolean(found.tentative || found.held));
  const track = found.track === undefined ? "" : ` #${found.track}`;
  node.firstChild.append(element("span", "detail", `${track} · ${Math.round(100 * found.score)}%`));
  return node;
}
