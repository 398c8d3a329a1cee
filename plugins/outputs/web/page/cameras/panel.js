import { change } from "../changes.js";
import { element, fromHtml, sentence, setText, toast } from "../dom.js";
import { Editor } from "./editor.js";
import { areaForm, detectionForm, placeForm } from "./forms.js";
import { KINDS } from "./places.js";
import { Why } from "./why.js";

const SECTIONS = {
  zone: ["Zones", "Add a zone", "Tell when something is in a place."],
  line: ["Lines", "Add a line", "Count what crosses."],
  ignore: ["Ignore areas", "Add an ignore area", "Whatever stands in one makes no event."],
  mask: ["Motion masks", "Add a motion mask", "Save work on trees and clocks, but stop no alarm."],
};
const SECTION = `<section>
  <header><div><h3></h3><p class="hint"></p></div><button class="add">+ Add</button></header>
</section>`;
const ROW = `<button class="item"><span><b></b><small></small></span><span class="verb">Edit</span></button>`;

/** What stands beside an enlarged camera: its settings, or the editor for one of them. */
export class Panel {
  node = fromHtml(`<aside class="panel"><div class="card settings"></div></aside>`);
  camera;
  #list = this.node.firstChild;
  #why;
  #editor = null;
  #reload;

  /** `reload` fetches the settings again, and then calls `render`. */
  constructor(camera, reload) {
    [this.camera, this.#reload, this.#why] = [camera, reload, new Why(camera)];
    this.node.prepend(this.#why.node);
    camera.onPlace = (place) => this.#editor || this.#edit(place);
    this.render();
  }

  close() {
    this.#editor?.close();
    this.#why.close();
    this.camera.onPlace = null;
    this.node.remove();
  }

  mayLeave() {
    return this.#editor?.mayLeave() ?? true;
  }

  render() {
    const { settings } = this.camera;
    if (!settings) return;
    const focused = this.#list.contains(document.activeElement) && document.activeElement.dataset.id;
    this.#list.replaceChildren(
      element("p", "warning", settings.problem ? sentence(settings.problem) : ""),
      ...settings.set_aside.map(({ setting, reason }) =>
        this.#resetRow(setting, `Not in use: ${setting.join(" ")}`, reason, "Discard"),
      ),
      this.#detectionSection(),
      ...Object.keys(SECTIONS).flatMap((kind) => this.#section(kind)),
    );
    if (settings.settings.some((entry) => entry.is_changed)) {
      this.#list.append(fromHtml(`<a class="export" href="page/settings.yaml" target="_blank">Export the changes as YAML</a>`));
    }
    if (focused) this.#focus(focused);
  }

  #detectionSection() {
    const section = fromHtml(`<section><header><h3>What to detect</h3></header></section>`);
    for (const { setting: [key], value, origin } of this.camera.settings.settings.slice(0, 2)) {
      const text = key === "labels" ? (value?.join(", ") ?? "Everything") : `At least ${Math.round(100 * value)}% sure`;
      section.append(row(key, text, origin, () => this.#open(detectionForm(this.camera), key)));
    }
    return section;
  }

  #section(kind) {
    const entries = this.camera.settings.settings.filter(({ setting }) => KINDS[setting[0]] === kind);
    const isNamed = kind === "zone" || kind === "line";
    if (!isNamed && !entries.length) return [];
    const [section, [title, adding, hint]] = [fromHtml(SECTION), SECTIONS[kind]];
    const places = this.camera.places.filter((place) => place.kind === kind);
    section.dataset.kind = kind;
    setText(section.querySelector("h3"), title);
    setText(section.querySelector(".hint"), hint);
    let number = 1;
    while (places.some((place) => place.name === kind + number)) number++;
    const add = Object.assign(section.querySelector(".add"), { ariaLabel: adding });
    add.dataset.id = kind;
    add.onclick = () => this.#edit({ kind, name: kind + number, entry: isNamed ? null : entries[0] });
    section.append(...places.map((place) => row(place.id, place.name, place.entry.origin, () => this.#edit(place))));
    for (const { setting, origin } of entries.filter((entry) => entry.is_changed && !places.some((place) => place.entry === entry))) {
      section.append(this.#resetRow(setting, isNamed ? setting[1] : "None", origin, "Restore"));
    }
    return [section];
  }

  #resetRow(setting, text, detail, verb) {
    const node = row(String(setting), text, detail, async () => {
      if (!(await change("page/settings", { camera: this.camera.name, edits: [{ setting, reset: true }] }))) return;
      toast("Back as in the file");
      this.#reload();
    });
    node.classList.add("unused");
    setText(node.querySelector(".verb"), verb);
    return node;
  }

  #edit(place) {
    const form = place.kind === "zone" || place.kind === "line" ? placeForm : areaForm;
    this.#open(form(this.camera, place), place.id ?? place.kind, place.kind);
  }

  /** The focus returns to the first of `ids` that is still there. */
  #open(form, ...ids) {
    this.#editor = new Editor(this.camera.name, form, () => {
      this.#editor.close();
      this.#editor = null;
      this.node.classList.remove("editing");
      this.#focus(...ids);
      this.#reload();
    });
    this.node.classList.add("editing");
    this.node.append(this.#editor.node);
    this.#editor.open();
    scrollTo(0, 0);
  }

  #focus(...ids) {
    const buttons = [...this.#list.querySelectorAll("[data-id]")];
    ids.map((id) => buttons.find((button) => button.dataset.id === id)).find(Boolean)?.focus({ preventScroll: true });
  }
}

function row(id, text, detail, onclick) {
  const node = Object.assign(fromHtml(ROW), { onclick });
  node.dataset.id = id;
  setText(node.querySelector("b"), text);
  setText(node.querySelector("small"), detail);
  return node;
}
