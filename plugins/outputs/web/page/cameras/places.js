// Draws zones, lines, ignore areas and motion masks on a camera's picture.

import { drawing, element, placeAt, shape } from "../dom.js";
import { normalOf, waysOf } from "./shapes.js";

export const KINDS = { zones: "zone", lines: "line", rules: "ignore", pipeline: "mask" };

/** One for each shape in a camera's settings. `entry` is the setting that holds it. */
export function placesIn(settings) {
  return (settings?.settings ?? []).flatMap((entry) => {
    const [kind, name] = [KINDS[entry.setting[0]], entry.setting[1]];
    if (!kind || !entry.value) return [];
    const id = (index) => JSON.stringify([...entry.setting, index]);
    if (!Array.isArray(entry.value)) return [{ id: id(), kind, entry, name, ...entry.value }];
    const noun = kind === "mask" ? "Mask" : name === "any" ? "Ignored" : `Ignored ${name}`;
    return entry.value.map((points, index) => ({ id: id(index), kind, entry, name: `${noun} ${index + 1}`, points }));
  });
}

/** Returns the shapes by id. `aspect` is the picture's width over its height. */
export function drawPlaces(layer, places, crossings, aspect) {
  const shapes = new Map(
    places.map(({ id, kind, points }) => [id, shape(kind === "line" ? "polyline" : "polygon", points, kind)]),
  );
  const countsOf = (name) => (word) =>
    crossings.find(({ line, direction }) => line === name && direction === word)?.count ?? 0;
  layer.replaceChildren(
    drawing([...shapes.values()]),
    ...places.map(nameTag),
    ...places.flatMap((place) => (place.kind === "line" ? arrows(place, aspect, countsOf(place.name)) : [])),
  );
  return shapes;
}

/** One from the line's middle for each direction that counts. */
export function arrows({ points, directions = {}, only }, aspect, countOf) {
  const middle = [0, 1].map((axis) => (points[0][axis] + points[1][axis]) / 2);
  return waysOf(points).flatMap((way, side) => {
    if (only && only !== way) return [];
    const [x, y] = normalOf(points, aspect).map((part) => (side ? part : -part));
    const word = directions[way] ?? way;
    const arrow = placeAt(element("span", "arrow line"), middle);
    arrow.style.rotate = `${Math.atan2(y, x)}rad`;
    const tag = placeAt(element("span", "tag line way", countOf ? `${word} ${countOf(word)}` : word), middle);
    // Just beyond the arrow's tip, whichever way that points.
    const reach = Math.max(Math.abs(x), Math.abs(y));
    tag.style.translate = [x, y].map((part) => `calc(${50 * (part / reach - 1)}% + ${28 * part}px)`).join(" ");
    return [arrow, tag];
  });
}

/** At the highest point, on the side that has room. */
function nameTag({ name, points, kind }) {
  const [x, y] = points.reduce((highest, point) => (point[1] < highest[1] ? point : highest));
  const tag = placeAt(element("span", `tag ${kind}`, name), [x, y]);
  const isLeft = kind === "line" ? x > 0.55 : x > 0.7 || points.every((point) => point[0] <= x);
  tag.style.translate = `${isLeft ? "calc(-100% - 5px)" : "5px"} ${y > 0.9 ? "calc(-100% - 5px)" : "5px"}`;
  return tag;
}
