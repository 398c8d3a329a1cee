// An event's large picture, which gives way to its clip.

import { fromHtml, setText, toast } from "../dom.js";
import { RetriedPicture, versionOf } from "./picture.js";

const MARKUP = `<div class="card player">
  <div class="screen">
    <video controls playsinline preload="metadata" hidden></video>
    <button class="play" hidden></button>
  </div>
  <p class="notice" data-tone="warn" role="status" hidden></p>
</div>`;
const CANNOT_PLAY = "This browser cannot play the clip's codec, which is often H.265. Download the clip, or set the camera to H.264.";

export const pictureOf = (id) => `events/${encodeURIComponent(id)}/picture.jpg`;
export const clipOf = (id, part) => `events/${encodeURIComponent(id)}/clip.mp4${part > 1 ? `?part=${part}` : ""}`;

export class Player {
  node = fromHtml(MARKUP);
  picture = new RetriedPicture();
  #video = this.node.querySelector("video");
  #button = this.node.querySelector("button");
  #notice = this.node.querySelector(".notice");
  #event = null;
  #part = 0;

  constructor() {
    this.#video.before(this.picture.node);
    this.#button.onclick = () => (this.#video.hidden ? this.#play(1) : this.#showPicture());
    this.#video.onended = () => this.#part < this.#event.clip_parts && this.#play(this.#part + 1);
    this.#video.onerror = () => this.#explain();
    // A browser that lacks only the picture's codec plays the sound, and reports no error.
    this.#video.onloadedmetadata = () => this.#video.videoWidth || this.#explain();
  }

  show(event, description) {
    if (event.id !== this.#event?.id) this.clear();
    this.#event = event;
    this.picture.image.alt = description;
    this.picture.show(pictureOf(event.id), versionOf({ is_open: event.phase === "start", since: event.since }));
    // Its start is loaded at once, which tells whether this browser can play it.
    if (event.clip_parts && !this.#part) this.#load(1);
    this.#button.hidden = !event.clip_parts || !this.#notice.hidden;
  }

  clear() {
    [this.#event, this.#part, this.#notice.hidden] = [null, 0, true];
    this.#showPicture();
    this.#video.removeAttribute("src");
    this.#video.load();
  }

  #load(part) {
    this.#part = part;
    this.#video.src = `${clipOf(this.#event.id, part)}#t=${part === 1 ? Math.max(0, this.#event.clip_offset) : 0}`;
  }

  /** It is loaded anew, since it may have grown. */
  #play(part) {
    this.#load(part);
    this.#switchTo(true);
    // `onerror` tells of a failure, and the controls are there if the browser will not start by itself.
    this.#video.play().catch(() => {});
  }

  #showPicture() {
    this.#video.pause();
    this.#switchTo(false);
  }

  #switchTo(isClip) {
    [this.#video.hidden, this.picture.node.hidden] = [!isClip, isClip];
    setText(this.#button, isClip ? "Show picture" : "▶ Play clip");
    this.#button.classList.toggle("aside", isClip);
  }

  /** A video element gives the same error for a file that it cannot get as for one that it cannot decode. */
  async #explain() {
    const { id } = this.#event;
    const wasAskedFor = !this.#video.hidden;
    const response = await fetch(clipOf(id, this.#part), { method: "HEAD" }).catch(() => null);
    if (id !== this.#event?.id) return;
    this.#showPicture();
    if (!response?.ok) return wasAskedFor && toast("The clip could not be loaded.", "bad");
    [this.#notice.hidden, this.#button.hidden] = [false, true];
    setText(this.#notice, CANNOT_PLAY);
  }
}
