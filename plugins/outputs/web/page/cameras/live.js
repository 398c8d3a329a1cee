// All cameras at #live, and one of them with its settings at #camera=NAME.

import { fromHtml, setText } from "../dom.js";
import { watch } from "../stream.js";
import { Camera } from "./camera.js";
import { Panel } from "./panel.js";

const node = fromHtml(`<section id="live">
  <a class="back" href="#live">‹ All cameras</a>
  <div id="cameras"></div>
  <p class="none hint"></p>
</section>`);
const cameras = new Map();
let isKnown = false;
let enlarged = null;
let panel = null;
let latestLoad;

async function loadSettings() {
  node.ariaBusy = "true";
  const load = (latestLoad = fetch("page/settings").then((response) => response.json()).catch(() => ({})));
  const { cameras: all = {}, problem } = await load;
  if (load !== latestLoad) return;
  node.ariaBusy = null;
  for (const [name, settings] of Object.entries(all)) cameras.get(name)?.setSettings({ ...settings, problem });
  panel?.render();
}

function closePanel() {
  panel?.close();
  panel = null;
}

function arrange() {
  const camera = cameras.get(enlarged);
  node.classList.toggle("single", enlarged !== null);
  for (const other of cameras.values()) {
    other.card.hidden = enlarged !== null && other !== camera;
    other.setEnlarged(other === camera);
  }
  if (panel?.camera !== camera) {
    closePanel();
    if (camera) node.append((panel = new Panel(camera, loadSettings)).node);
  }
  const absence = enlarged === null ? !cameras.size && "No camera is configured." : !camera && "There is no such camera.";
  setText(node.querySelector(".none"), (isKnown && absence) || "");
}

const handlers = {
  hello(hello) {
    for (const [name, camera] of cameras) {
      if (Object.hasOwn(hello.cameras, name)) continue;
      camera.card.remove();
      cameras.delete(name);
    }
    for (const [name, described] of Object.entries(hello.cameras)) {
      if (!cameras.has(name)) {
        cameras.set(name, new Camera(name));
        node.querySelector("#cameras").append(cameras.get(name).card);
      }
      cameras.get(name).describe(described);
    }
    isKnown = true;
    arrange();
    loadSettings();
  },
  health({ problem, cameras: all }) {
    for (const [name, health] of Object.entries(all)) {
      cameras.get(name)?.update({ ...health, problem: health.problem ?? problem });
    }
  },
  picture: (picture) => cameras.get(picture.camera)?.show(picture),
  event: (event) => event.kind === "line" && cameras.get(event.camera)?.countCrossing(event),
  break: () => cameras.forEach((camera) => camera.update(null)),
};

export const live = {
  node,
  tab: "live",
  show(address) {
    if (enlarged !== address.get("camera")) scrollTo(0, 0);
    enlarged = address.get("camera");
    watch(enlarged === null ? {} : { only: enlarged });
    closePanel();
    arrange();
  },
  hide() {
    enlarged = null;
    arrange();
  },
  mayLeave: () => panel?.mayLeave() ?? true,
  receive: (message) => handlers[message.type]?.(message),
};
