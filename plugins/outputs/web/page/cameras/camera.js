import { change } from "../changes.js";
import { fromHtml, setPill, setText } from "../dom.js";
import { Switch } from "../switches.js";
import { Overlay } from "./overlay.js";
import { drawPlaces, placesIn } from "./places.js";

const LIVE_SECONDS = 3;

export class Camera {
  card = fromHtml(`<article class="card camera">
    <div class="stage">
      <div class="view">
        <canvas role="img"></canvas>
        <div class="places layer"></div>
        <div class="objects layer"></div>
        <p class="why layer"></p>
        <a class="enlarge layer" tabindex="-1" aria-hidden="true"></a>
      </div>
    </div>
    <footer>
      <div class="title"><h2></h2><span class="pill state"></span></div>
      <a class="enlarge open">Open</a>
      <p class="rates"></p>
    </footer>
  </article>`);
  name;
  settings = null;
  places = [];
  aspect = 16 / 9;
  /** While it is set, the picture stays as it is. */
  isHeld = false;
  onPicture = null;
  onPlace = null;
  #overlay = new Overlay(this.#find(".objects"));
  #detection = new Switch(["Detect"], (on) => change("page/detection", { camera: this.name, on }));
  #described = {};
  #health = null;
  #shapes = new Map();
  #isEnlarged = false;
  #sketched;
  #waiting;
  #isDecoding = false;
  #shownAt = null;

  constructor(name) {
    this.name = this.#find("h2").textContent = name;
    this.#find("canvas").ariaLabel = `The picture of ${name}`;
    this.#find(".open").ariaLabel = `Open ${name}`;
    this.#detection.node.firstChild.ariaLabel = `Detect on ${name}`;
    this.#find(".title").after(this.#detection.node);
    for (const link of this.card.querySelectorAll(".enlarge")) link.href = `#${new URLSearchParams({ camera: name })}`;
  }

  /** Takes its entry in `hello`. */
  describe(described) {
    this.#described = described;
    this.update({ detecting: true, problem: described.reason, ...described });
  }

  setSettings(settings) {
    [this.settings, this.places] = [settings, placesIn(settings)];
    this.#drawPlaces();
  }

  setEnlarged(isEnlarged) {
    this.#isEnlarged = isEnlarged;
    this.#drawPlaces();
  }

  countCrossing({ line, direction }) {
    const crossings = this.settings?.crossings ?? [];
    const known = crossings.find((other) => other.line === line && other.direction === direction);
    if (known) known.count++;
    else crossings.push({ line, direction, count: 1 });
    this.#drawPlaces();
  }

  /** Shows that layer in the stead of the place with that id. Null takes it away. */
  showSketch(layer, id) {
    this.#find(".sketch")?.remove();
    if (layer) this.#find(".view").append(layer);
    this.#sketched = id;
    this.#drawPlaces();
  }

  #drawPlaces() {
    const isShown = ({ id, kind }) => id !== this.#sketched && (this.#isEnlarged || kind === "zone" || kind === "line");
    const places = this.places.filter(isShown);
    this.#shapes = drawPlaces(this.#find(".places"), places, this.settings?.crossings ?? [], this.aspect);
    for (const place of places) this.#shapes.get(place.id).onclick = () => this.onPlace?.(place);
  }

  /** Null when the daemon has gone. */
  update(health) {
    this.#health = health;
    this.#detection.set(health && health.detecting);
    if (health?.state !== "online" || !health.detecting) this.#shownAt = null;
    const { wanted_fps: wanted, model, backend } = this.#described;
    const rate = health && `${health.fps.toFixed(1)}${wanted ? ` of ${wanted}` : ""} fps`;
    const latency = health?.latency_ms != null && `${health.latency_ms} ms latency`;
    const parts = this.#shownAt === null || health.problem ? [model, backend] : [rate, latency, model, backend];
    this.#find(".rates").textContent = parts.filter(Boolean).join(" · ") || "No frames";
    this.#showState();
  }

  /** A device that decodes slowly skips to the newest. */
  async show(picture) {
    if (this.isHeld) return;
    this.#waiting = picture;
    if (this.#isDecoding) return;
    this.#isDecoding = true;
    try {
      while (this.#waiting) {
        const next = this.#waiting;
        this.#waiting = null;
        this.#paint(await createImageBitmap(next.jpeg), next);
      }
    } finally {
      this.#isDecoding = false;
    }
  }

  /** The picture and its boxes change in one step. */
  #paint(bitmap, picture) {
    const canvas = this.#find("canvas");
    if (canvas.width !== bitmap.width || canvas.height !== bitmap.height) {
      Object.assign(canvas, { width: bitmap.width, height: bitmap.height });
    }
    if (this.aspect !== picture.width / picture.height) {
      this.#find(".view").style.setProperty("--shape", (this.aspect = picture.width / picture.height));
      this.#drawPlaces();
    }
    canvas.getContext("2d").drawImage(bitmap, 0, 0);
    bitmap.close();
    this.#overlay.show(picture);
    for (const { id, name } of this.places.filter((place) => place.kind === "zone")) {
      this.#shapes.get(id)?.classList.toggle("occupied", picture.detections.some((found) => found.zones?.includes(name)));
    }
    this.onPicture?.(picture);
    const isFirst = this.#shownAt === null;
    this.#shownAt = performance.now();
    if (isFirst) this.update(this.#health);
    else this.#showState();
  }

  #showState() {
    const [state, tone, why] = this.#state();
    setPill(this.#find(".state"), state, tone);
    setText(this.#find(".why"), why ?? "");
    this.card.classList.toggle("still", why !== undefined);
  }

  /** A third item says why the picture is not live. */
  #state() {
    const health = this.#health;
    if (!health) return ["Unknown", "", "No connection to the daemon"];
    if (health.state === "offline") return ["Offline", "bad", health.problem ?? ""];
    if (health.state === "connecting") return ["Connecting", "warn", "Waiting for the camera"];
    if (health.state === "ended") return ["Ended", "", "The source has played to its end"];
    if (!health.detecting) return ["Paused", "", "Detection is switched off"];
    if (health.problem) return ["Stalled", "bad", health.problem];
    if (this.#shownAt === null) return ["Online", "", "Waiting for a picture"];
    if (this.isHeld) return ["Held", "warn"];
    const age = (performance.now() - this.#shownAt) / 1000;
    return age < LIVE_SECONDS ? ["Live", "good"] : [`${Math.round(age)} s ago`, "warn"];
  }

  #find(selector) {
    return this.card.querySelector(selector);
  }
}
