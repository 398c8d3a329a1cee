// The forms that `Editor` shows. Each sends only what was changed in it.

import { element, fromHtml, setText } from "../dom.js";
import { labelPicker } from "./labels.js";
import { arrows } from "./places.js";
import { faultOf, isTurned, nameFault, waysOf } from "./shapes.js";
import { Sketch } from "./sketch.js";

const NOUNS = { zone: "zone", line: "line", ignore: "ignore area", mask: "motion mask" };
const HINTS = {
  area: "Tap each corner on the picture. Drag a corner to move it, or a + to add one.",
  line: "Tap both ends on the picture, and drag one to move it. Make it longer than the path is wide.",
  keys: "Tab goes to a point, and the arrow keys move it, farther with Shift.",
};
const ARROWS = { left: "←", right: "→", up: "↑", down: "↓" };

const differences = (now, before) =>
  Object.fromEntries(Object.entries(now).filter(([key, value]) => JSON.stringify(value) !== JSON.stringify(before[key])));

export function detectionForm({ settings }) {
  const entries = ["labels", "threshold"].map((key) => settings.settings.find(({ setting }) => setting[0] === key));
  const node = fromHtml(`<div class="fields">
    <p class="hint">With nothing ticked, the camera reports everything, and makes events for the usual labels.</p>
    <label><span>How sure it must be: <b></b></span><input type="range" min="1" max="99"></label>
    <p class="hint">Higher gives fewer false alarms, and misses more. <span class="own"></span></p>
  </div>`);
  const picker = labelPicker("Look for", settings.known_labels, entries[0].value);
  const slider = node.querySelector("[type=range]");
  node.prepend(picker.node);
  slider.value = 100 * entries[1].value;
  (slider.oninput = () => setText(node.querySelector("b"), `${slider.value}%`))();
  const own = Object.entries(settings.own_thresholds).map(([label, value]) => `${label} ${Math.round(100 * value)}%`);
  if (own.length) setText(node.querySelector(".own"), `The file's rules override it: ${own.join(", ")}.`);
  const state = () => ({ labels: picker.value(), threshold: slider.value / 100 });
  const initial = state();
  const edits = () => Object.entries(differences(state(), initial)).map(([key, value]) => ({ setting: [key], value }));
  return { title: "What to detect", node, entries, state, fault: () => "", edits };
}

/** What all shapes share. `decorate` gets the points, and may return more nodes to draw. */
function sketchForm(camera, { id, kind, name, points = [], entry }, decorate) {
  const node = element("div", "fields");
  const sketch = new Sketch(points, kind === "line", () => {
    const more = decorate?.(sketch.points);
    sketch.layer.classList.toggle("wrong", Boolean(faultOf(kind, sketch.points)));
    node.dispatchEvent(new Event("input", { bubbles: true }));
    return more;
  });
  const hint = element("p", "hint", `${HINTS[kind === "line" ? kind : "area"]} `);
  hint.append(element("span", "for-keys", HINTS.keys));
  node.append(hint, sketch.tools);
  return {
    title: id ? `${kind === "zone" || kind === "line" ? `the ${kind} ` : ""}“${name}”` : `a new ${NOUNS[kind]}`,
    node,
    sketch,
    entries: id ? [entry] : [],
    fault: (options) => faultOf(kind, sketch.points, options),
    open() {
      camera.showSketch(sketch.layer, id);
      sketch.render();
    },
    close: () => camera.showSketch(null),
  };
}

/** An ignore area or a motion mask, which is an item of its setting's list. */
export function areaForm(camera, place) {
  const { setting } = place.entry;
  const form = sketchForm(camera, place);
  const others = camera.settings.settings.filter((entry) => entry.setting[0] === "rules" && entry.setting[1] !== "any");
  if (setting[1] === "any" && others.length) {
    const labels = others.map((entry) => entry.setting[1]).join(" and ");
    form.node.append(element("p", "hint", `It does not apply to ${labels}, for which the file has areas of their own.`));
  }
  // Someone else may have changed the other areas since this form was opened.
  function editsWith(...drawn) {
    const areas = [...(camera.settings.settings.find((entry) => String(entry.setting) === String(setting))?.value ?? [])];
    const index = areas.findIndex((points) => String(points) === String(place.points));
    areas.splice(index < 0 ? areas.length : index, 1, ...drawn);
    return [{ setting, value: areas }];
  }
  const state = () => form.sketch.points;
  return { ...form, state, edits: () => editsWith(state()), removal: place.id && (() => editsWith()) };
}

/** A zone or a line. */
export function placeForm(camera, place) {
  const { kind, id } = place;
  const fields = fromHtml(`<div class="fields">
    <label>Name <input name="name" maxlength="100" autocapitalize="off" autocomplete="off" spellcheck="false"></label>
    <details><summary>More options</summary><div class="fields">
      <label>Where an object counts as being
        <select name="anchor"><option value="bottom">At its feet</option><option value="centre">At its centre</option></select>
      </label>
    </div></details>
  </div>`);
  const [name, anchor, more] = ["[name=name]", "[name=anchor]", "details .fields"].map((key) => fields.querySelector(key));
  const picker = labelPicker("Only for these, if any is ticked", camera.settings.reported_labels, place.labels);
  const own = kind === "line" ? directionFields(place, camera) : loiterField(place);
  const form = sketchForm(camera, place, own.decorate);
  [name.value, anchor.value] = [place.name, place.anchor ?? "bottom"];
  more.prepend(picker.node);
  if (kind === "line") more.parentNode.before(own.node);
  else more.append(own.node);
  more.parentNode.open = Boolean(place.labels || place.anchor || place.loiter !== undefined);
  form.node.append(fields);
  if (kind === "line") own.node.oninput = () => form.sketch.render();

  const keys = () => {
    const { points } = form.sketch;
    return { points, labels: picker.value(), anchor: anchor.value === "bottom" ? null : anchor.value, ...own.keys(points) };
  };
  const initial = structuredClone(keys());
  const newName = () => (name.value === place.name ? place.name : name.value.trim());
  const isTaken = () => camera.places.some((other) => other.kind === kind && other.id !== id && other.name === newName());
  return {
    ...form,
    state: () => [newName(), keys()],
    fault: (options) =>
      form.fault(options) || nameFault(newName()) || (isTaken() ? `There is already a ${kind} of that name.` : ""),
    edits() {
      const setting = [`${kind}s`, id ? place.name : newName()];
      return [{ setting, name: newName(), value: differences(keys(), initial), is_new: !id }];
    },
    removal: id && (() => [{ setting: place.entry.setting, value: null }]),
  };
}

function loiterField({ loiter }) {
  const node = fromHtml(`<label>Seconds inside that count as loitering
    <input type="number" min="0" max="86400" step="any" inputmode="decimal" placeholder="Never"></label>`);
  const input = node.querySelector("input");
  input.value = loiter ?? "";
  return { node, keys: () => ({ loiter: input.value === "" ? null : Number(input.value) }) };
}

/** The names belong to the line's sides, so they stay with their arrows when it is turned from upright to level. */
function directionFields({ points: drawn, directions = {}, only }, camera) {
  const side = `<label><span></span><input maxlength="100" autocapitalize="off" autocomplete="off"></label>`;
  const node = fromHtml(`<div class="fields" hidden>
    <div class="row">${side}${side}</div>
    <label>Count <select><option value="">Both ways</option><option value="0"></option><option value="1"></option></select></label>
  </div>`);
  const [inputs, counted] = [[...node.querySelectorAll("input")], node.querySelector("select")];
  const waysBySide = (points) => (isTurned(points) ? waysOf(points).reverse() : waysOf(points));
  for (const [index, way] of drawn ? waysBySide(drawn).entries() : []) {
    inputs[index].value = directions[way] ?? "";
    if (only === way) counted.value = index;
  }
  function keys(points) {
    if (points.length < 2) return { directions: null, only: null };
    const ways = waysBySide(points);
    const named = ways.map((way, index) => [way, inputs[index].value.trim()]).filter(([, word]) => word);
    return { directions: named.length ? Object.fromEntries(named) : null, only: ways[counted.value] ?? null };
  }
  function decorate(points) {
    node.hidden = points.length < 2;
    if (node.hidden || String(points[0]) === String(points[1])) return [];
    waysBySide(points).forEach((way, index) => {
      setText(inputs[index].previousSibling, `Name for going ${way} ${ARROWS[way]}`);
      inputs[index].placeholder = way;
      setText(counted.options[index + 1], `Only “${inputs[index].value.trim() || way}” ${ARROWS[way]}`);
    });
    const { directions: named, only: way } = keys(points);
    return arrows({ points, directions: named ?? {}, only: way }, camera.aspect);
  }
  return { node, keys, decorate };
}
