// The controls that choose a camera, a label, a place and a day. They only change the address.

import { fromHtml } from "../dom.js";
import { linkTo } from "./address.js";
import { addDays, isDay, today } from "./time.js";
import { capital } from "./words.js";

const MARKUP = `<div class="filters" role="search">
  <select name="camera" aria-label="Camera"></select>
  <select name="label" aria-label="Label"></select>
  <select name="place" aria-label="Zone or line"></select>
  <div class="days">
    <button class="earlier" aria-label="The day before" title="The day before">‹</button>
    <input type="date" aria-label="Day" min="1971-01-01" max="9999-12-31">
    <button class="later" aria-label="The day after" title="The day after">›</button>
  </div>
</div>`;
const PLACES = ["zone", "line", "kind"];

export class FilterBar {
  node = fromHtml(MARKUP);
  #view;
  #filters;
  #names = { camera: [], label: [], zone: [], line: [], kind: [] };

  constructor(view, { hasPlaces }) {
    this.#view = view;
    const [camera, label, place, earlier, date, later] = this.#controls();
    place.hidden = !hasPlaces;
    camera.onchange = () => this.choose({ camera: camera.value });
    label.onchange = () => this.choose({ label: label.value });
    place.onchange = () => {
      const [, key, name] = place.value.match(/^(\w+)=(.*)$/s) ?? [];
      this.choose(Object.fromEntries(PLACES.map((other) => [other, other === key ? name : ""])));
    };
    // A date that is half typed is no day yet.
    date.onchange = () => date.validity.valid && this.choose({ day: isDay(date.value) ? date.value : "", hour: "" });
    earlier.onclick = () => this.choose({ day: addDays(this.#filters.day || today(), -1), hour: "" });
    later.onclick = () => later.ariaDisabled === "true" || this.choose({ day: addDays(this.#filters.day, 1), hour: "" });
  }

  /** It replaces the address, so that Back leaves the view instead of undoing each choice. */
  choose(changes) {
    location.replace(linkTo(this.#view, { ...this.#filters, ...changes }));
  }

  show(filters, names = this.#names) {
    const isNew = filters !== this.#filters;
    [this.#filters, this.#names] = [filters, names];
    const [camera, label, place, , date, later] = this.#controls();
    const plain = (key, write = String) => withChosen(names[key], filters[key]).map((name) => [name, write(name)]);
    const places = (key, write) => plain(key, write).map(([name, text]) => [`${key}=${name}`, text]);
    const kinds = withChosen(names.kind.filter((kind) => kind === "loiter"), filters.kind);
    const chosen = PLACES.find((key) => filters[key]);
    fill(camera, [["", "All cameras"], ...plain("camera")], filters.camera);
    fill(label, [["", "Anything"], ...plain("label", capital)], filters.label);
    const options = [
      ["", "Anywhere"],
      ...places("zone", (zone) => `In ${zone}`),
      ...places("line", (line) => `Crossed ${line}`),
      ...kinds.map((kind) => [`kind=${kind}`, kind === "loiter" ? "Loitering" : capital(kind)]),
    ];
    fill(place, options, chosen ? `${chosen}=${filters[chosen]}` : "");
    const day = filters.day || today();
    if (date.value !== day && (isNew || date !== document.activeElement)) date.value = day;
    later.ariaDisabled = day >= today();
    date.classList.toggle("chosen", Boolean(filters.day));
  }

  #controls() {
    return this.node.querySelectorAll("select, button, input");
  }
}

const withChosen = (names, chosen) => (chosen && !names.includes(chosen) ? [...names, chosen] : names);

/** It leaves the options alone if they are the same, since the user may have them open. */
function fill(select, options, value) {
  const written = JSON.stringify([options, value]);
  if (select.dataset.written === written) return;
  select.dataset.written = written;
  select.replaceChildren(...options.map(([value, text]) => new Option(text, value)));
  select.value = value;
  select.classList.toggle("chosen", Boolean(value));
}
