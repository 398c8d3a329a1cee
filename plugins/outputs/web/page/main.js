import { Camera } from "./camera.js";
import { setPill, setText } from "./dom.js";
import { loadEvents, noteEvent } from "./events.js";
import { follow } from "./stream.js";

const [engine, link, notice, grid] = ["engine", "link", "notice", "cameras"].map((id) => document.getElementById(id));
const cameras = new Map();

function tell(state, tone, text = "") {
  setPill(link, state, tone);
  setText(notice, text);
  notice.hidden = !text;
}

const handlers = {
  hello(hello) {
    engine.textContent = `${hello.model} · ${hello.backend} backend · v${hello.version}`;
    for (const [name, camera] of cameras) {
      if (Object.hasOwn(hello.cameras, name)) continue;
      camera.card.remove();
      cameras.delete(name);
    }
    for (const [name, described] of Object.entries(hello.cameras)) {
      if (!cameras.has(name)) {
        cameras.set(name, new Camera(name));
        grid.append(cameras.get(name).card);
      }
      cameras.get(name).describe(described);
    }
    grid.classList.add("known");
    tell("Connected", "good");
    loadEvents();
  },
  health({ problem, overloaded, cameras: all }) {
    if (problem) tell("No detection", "bad", `The engine gives no results: ${problem}.`);
    else if (overloaded) tell("Overloaded", "warn");
    else tell("Connected", "good");
    for (const [name, health] of Object.entries(all)) {
      cameras.get(name)?.update({ ...health, problem: health.problem ?? problem });
    }
  },
  picture: (picture) => cameras.get(picture.camera)?.show(picture),
  event: noteEvent,
};

follow(
  (message) => handlers[message.type]?.(message),
  (reason) => {
    const text = reason ? `Waiting, because ${reason}.` : "The daemon does not answer. Trying again.";
    tell("Not connected", "bad", document.hidden ? "" : text);
    for (const camera of cameras.values()) camera.update(null);
  },
);
