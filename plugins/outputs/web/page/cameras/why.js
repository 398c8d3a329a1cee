import { drawing, element, fromHtml, setText, shape } from "../dom.js";
import { watch } from "../stream.js";
import { Switch } from "../switches.js";
import { boxAt } from "./overlay.js";

const MAX_REASONS = 8;
const MAX_BOXES = 12;
// Under this, a detector's boxes are mostly on nothing at all.
const FAINTEST = 0.2;
const KEPT_SECONDS = 60;

/** Shows what the pipeline did with each picture. The camera works this out only while the switch is on. */
export class Why {
  node = fromHtml(`<div class="card reasons">
    <div class="fields" hidden>
      <p class="legend"><span class="motion">Motion</span><span class="windows">Window</span>
        <span class="crops">Second look</span><span class="rejected">Rejected</span></p>
      <p class="now hint"></p>
      <ol aria-label="The latest reasons"></ol>
      <button>Hold the picture</button>
    </div>
  </div>`);
  #camera;
  #layer = element("div", "explained layer");
  #reasons = new Map();

  constructor(camera) {
    this.#camera = camera;
    const toggle = new Switch(["Why did it not fire?"], (on) => {
      this.#turn(on);
      watch({ only: camera.name, ...(on && { explain: "" }) });
      return true;
    });
    this.node.prepend(toggle.node);
    this.node.querySelector("button").onclick = () => this.#hold(!camera.isHeld);
  }

  close() {
    this.#turn(false);
  }

  #turn(on) {
    this.node.querySelector(".fields").hidden = !on;
    this.#camera.onPicture = on ? (picture) => this.#show(picture) : null;
    this.#layer.replaceChildren();
    if (on) this.#camera.card.querySelector(".objects").after(this.#layer);
    else this.#layer.remove();
    this.#hold(false);
  }

  #hold(isHeld) {
    this.#camera.isHeld = isHeld;
    setText(this.node.querySelector("button"), isHeld ? "Go on" : "Hold the picture");
  }

  #show(picture) {
    if (!picture.rejected) return;
    const inFractions = (box) => box.map((edge, index) => edge / (index % 2 ? picture.height : picture.width));
    const rectangles = ["motion", "windows", "crops"].flatMap((kind) =>
      (picture[kind] ?? []).map(inFractions).map(([x0, y0, x1, y1]) => shape("polygon", [[x0, y0], [x1, y0], [x1, y1], [x0, y1]], kind)),
    );
    const rejected = picture.rejected.filter((note) => note.score >= FAINTEST).slice(0, MAX_BOXES);
    const boxes = rejected.map(({ box, label, rule }) => boxAt(inFractions(box), "var(--rejected)", `${label}: ${rule}`));
    this.#layer.replaceChildren(drawing(rectangles), ...boxes);
    const gate = picture.remarks.find((note) => note.rule === "motion")?.reason;
    setText(this.node.querySelector(".now"), `${picture.skipped ? "The detector rests" : "The detector looks"}${gate ? `: ${gate}` : ""}.`);
    this.#list(picture.time, [...picture.remarks.filter((note) => note.rule !== "motion"), ...rejected].reverse());
  }

  /** A reason may last one frame. So each stays for a while, in one row for as long as only its numbers change. */
  #list(time, notes) {
    const list = this.node.querySelector("ol");
    for (const { rule, reason, label, score } of notes) {
      const key = JSON.stringify([rule, label, reason.replace(/[\d.]+/g, "")]);
      if (!this.#reasons.has(key)) {
        this.#reasons.set(key, { row: fromHtml(`<li><b></b><time></time><span></span></li>`) });
        list.prepend(this.#reasons.get(key).row);
      }
      const { row } = Object.assign(this.#reasons.get(key), { time });
      const texts = [label ? `${label} ${Math.round(100 * score)}% · ${rule}` : rule, new Date(1000 * time).toLocaleTimeString(), reason];
      texts.forEach((text, index) => setText(row.children[index], text));
    }
    [...this.#reasons].sort(([, a], [, b]) => b.time - a.time).forEach(([key, entry], rank) => {
      if (rank < MAX_REASONS && time - entry.time < KEPT_SECONDS) return;
      entry.row.remove();
      this.#reasons.delete(key);
    });
  }
}
