import { drawing, element, percent, placeAt, shape } from "../dom.js";

const TRAIL_SECONDS = 4;
const TAG_PIXELS = 110;
// Steps of the golden angle keep neighbouring tracks' colours apart.
const colourOf = (found) => `hsl(${(20 + 137.5 * (found.track ?? found.class_id)) % 360} 85% 66%)`;

/** What is drawn over a camera's picture. */
export class Overlay {
  #places;
  #objects;
  #zones = new Map();
  #trails = new Map();

  constructor(places, objects) {
    this.#places = places;
    this.#objects = objects;
  }

  setPlaces(zones, lines) {
    this.#zones = new Map(Object.entries(zones).map(([name, points]) => [name, shape("polygon", points, "zone")]));
    this.#places.replaceChildren(
      drawing([...this.#zones.values(), ...Object.values(lines).map((points) => shape("polyline", points, "line"))]),
      ...Object.entries(zones).map(([name, points]) => nameTag(name, points, "zone")),
      ...Object.entries(lines).map(([name, points]) => nameTag(name, points, "line")),
    );
  }

  setObjects({ detections, width, height, time }) {
    const boxes = [];
    const shapes = [];
    for (const [track, trail] of this.#trails) {
      const recent = trail.filter((step) => Math.abs(time - step.time) < TRAIL_SECONDS);
      if (recent.length) this.#trails.set(track, recent);
      else this.#trails.delete(track);
    }
    for (const found of detections) {
      const edges = found.box.map((edge, index) => edge / (index % 2 ? height : width));
      boxes.push(box(found, edges));
      if (found.track === undefined) continue;
      const trail = [...(this.#trails.get(found.track) ?? []), { time, point: [(edges[0] + edges[2]) / 2, edges[3]] }];
      this.#trails.set(found.track, trail);
      shapes.push(shape("polyline", trail.map((step) => step.point), "trail"));
      shapes.at(-1).style.color = colourOf(found);
    }
    this.#objects.replaceChildren(drawing(shapes), ...boxes);
    this.#objects.classList.toggle("crowded", boxes.length * TAG_PIXELS > this.#objects.clientWidth);
    for (const [name, zone] of this.#zones) {
      zone.classList.toggle("occupied", detections.some((found) => found.zones?.includes(name)));
    }
  }
}

function box(found, [left, top, right, bottom]) {
  const node = placeAt(element("div", "box"), [left, top]);
  Object.assign(node.style, { width: percent(right - left), height: percent(bottom - top), color: colourOf(found) });
  node.style.setProperty("--hue", colourOf(found));
  node.classList.toggle("unsure", Boolean(found.tentative || found.held));
  node.classList.toggle("high", top < 0.1);
  node.classList.toggle("far", left > 0.65);
  const track = found.track === undefined ? "" : ` #${found.track}`;
  const tag = element("span", "tag", found.label);
  tag.append(element("span", "detail", `${track} · ${Math.round(100 * found.score)}%`));
  node.append(tag);
  return node;
}

/** At the highest point, on the side that has room. */
function nameTag(name, points, kind) {
  const [x, y] = points.reduce((highest, point) => (point[1] < highest[1] ? point : highest));
  const tag = placeAt(element("span", `tag ${kind}`, name), [x, y]);
  tag.style.translate = `${x > 0.55 ? "calc(-100% - 5px)" : "5px"} ${y > 0.9 ? "calc(-100% - 5px)" : "5px"}`;
  return tag;
}
