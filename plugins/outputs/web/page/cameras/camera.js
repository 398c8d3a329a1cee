import { fromTemplate, setPill, setText } from "../dom.js";
import { Editor } from "./editor.js";
import { Overlay } from "./overlay.js";

const LIVE_SECONDS = 3;

export class Camera {
  #overlay;
  #described = {};
  #health = null;
  #editor;
  #waiting;
  #isDecoding = false;
  #shownAt = null;

  constructor(name) {
    this.card = fromTemplate("camera");
    this.#find("h2").textContent = name;
    this.#find("canvas").setAttribute("aria-label", `The picture of ${name}`);
    this.#overlay = new Overlay(this.#find(".places"), this.#find(".objects"));
    for (const button of this.card.querySelectorAll("[data-draw]")) {
      button.onclick = () => {
        this.#editor?.close();
        this.#editor = new Editor(this.card, button.dataset.draw, this.#described[`${button.dataset.draw}s`] ?? {});
      };
    }
  }

  /** Takes its entry in `hello`. */
  describe(described) {
    this.#described = described;
    this.#overlay.setPlaces(described.zones ?? {}, described.lines ?? {});
    this.update({ detecting: true, problem: described.reason, ...described });
  }

  /** Null when the daemon has gone. */
  update(health) {
    this.#health = health;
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
    this.#find(".view").style.setProperty("--shape", picture.width / picture.height);
    canvas.getContext("2d").drawImage(bitmap, 0, 0);
    bitmap.close();
    this.#overlay.setObjects(picture);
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
    const age = (performance.now() - this.#shownAt) / 1000;
    return age < LIVE_SECONDS ? ["Live", "good"] : [`${Math.round(age)} s ago`, "warn"];
  }

  #find(selector) {
    return this.card.querySelector(selector);
  }
}
