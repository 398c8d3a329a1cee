import { fromHtml } from "../dom.js";

const FIRST_RETRY_MS = 2000;

/** A picture that is asked for again after a failure, ever more rarely, since it may have been deleted. */
export class RetriedPicture {
  node = fromHtml(`<span class="picture"><img alt="" loading="lazy"></span>`);
  image = this.node.firstChild;
  #address = "";
  #failures = 0;
  #timer;

  constructor() {
    this.image.onload = () => this.node.classList.remove("missing");
    this.image.onerror = () => {
      this.node.classList.add("missing");
      this.#timer = setTimeout(() => this.node.isConnected && this.#ask(), FIRST_RETRY_MS * 3 ** this.#failures++);
    };
  }

  /** A new `version` loads it anew. */
  show(path, version = "") {
    if (this.#address === `${path}?v=${version}`) return;
    [this.#address, this.#failures] = [`${path}?v=${version}`, 0];
    this.#ask();
  }

  /** For when the daemon has come back. */
  retry() {
    if (this.node.classList.contains("missing")) this.#ask();
  }

  #ask() {
    clearTimeout(this.#timer);
    this.image.src = `${this.#address}.${this.#failures}`;
  }
}

export const thumbnailOf = (id) => `page/events/${encodeURIComponent(id)}.jpg`;

/** The best picture is known only at the end. Until then a better one may come at any time, but mostly early. */
export function versionOf({ is_open: isOpen, since }) {
  return isOpen ? Math.floor(Math.log2(Math.max(2, Date.now() / 1000 - since))) : "end";
}
