// The view of all cameras.

import { fromHtml } from "../dom.js";
import { watch } from "../stream.js";
import { Camera } from "./camera.js";

const grid = fromHtml(`<section id="cameras" aria-label="Cameras"></section>`);
const cameras = new Map();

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
        grid.append(cameras.get(name).card);
      }
      cameras.get(name).describe(described);
    }
    grid.classList.add("known");
  },
  health({ problem, cameras: all }) {
    for (const [name, health] of Object.entries(all)) {
      cameras.get(name)?.update({ ...health, problem: health.problem ?? problem });
    }
  },
  picture: (picture) => cameras.get(picture.camera)?.show(picture),
  break: () => cameras.forEach((camera) => camera.update(null)),
};

export const live = {
  node: grid,
  tab: "live",
  show: () => watch({}),
  receive: (message) => handlers[message.type]?.(message),
};
