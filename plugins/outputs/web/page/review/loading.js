// Asks the daemon for what a view shows, and again whenever that may have changed.

import { fromHtml, sentence, setText } from "../dom.js";
import { toQuery } from "./address.js";
import { today } from "./time.js";

const TIMEOUT_MS = 15_000;
// The history writes an event a second or more after its message, so one load at the message would miss it.
const BUSY_MS = 8000;
const QUIET_MS = 60_000;

/** An error's message is for people, and its `status` is the daemon's. */
export async function get(path, fields = {}, more = []) {
  const query = new URLSearchParams([...toQuery(fields), ...more]);
  const response = await fetch(`page/${path}?${query}`, { signal: AbortSignal.timeout(TIMEOUT_MS) }).catch(() => null);
  const answer = await response?.json().catch(() => null);
  if (response?.ok && answer) return answer;
  throw Object.assign(new Error(sentence(answer?.error ?? "the daemon does not answer")), { status: response?.status });
}

export class Loader {
  /** Says why a load failed. */
  node = fromHtml(`<div class="notice failure" data-tone="bad" hidden><p role="alert"></p><button>Try again</button></div>`);
  /** Whether what was last loaded can be taken for the present. */
  isCurrent = false;
  #load;
  #what;
  #pauseMs;
  #turn = 0;
  #timer;
  #isLoading = false;
  #loaded = { at: 0, day: "" };
  #busyUntil = 0;

  /** `load` resolves to a function that shows the result, which is not called if a later load has begun. */
  constructor(what, load, pauseMs = 1500) {
    [this.#what, this.#load, this.#pauseMs] = [what, load, pauseMs];
    this.node.querySelector("button").onclick = () => this.run();
    // Another window may have changed something.
    addEventListener("focus", () => this.#timer && !this.#isLoading && this.run());
  }

  start() {
    this.#timer ??= setInterval(() => this.#isDue() && this.run(), 500);
    return this.run();
  }

  stop() {
    this.#timer = clearInterval(this.#timer);
    this.#turn += 1;
  }

  receive({ type }) {
    if (type === "break") this.isCurrent = false;
    if (type === "hello" || type === "event") this.#busyUntil = performance.now() + BUSY_MS;
    if (type === "hello" && this.#timer && !this.isCurrent && !this.#isLoading) this.run();
  }

  async run() {
    const turn = (this.#turn += 1);
    this.#isLoading = true;
    const result = await this.#load().catch((error) => error);
    if (turn !== this.#turn) return;
    [this.#isLoading, this.#loaded] = [false, { at: performance.now(), day: today() }];
    this.isCurrent = this.node.hidden = !(result instanceof Error);
    setText(this.node.firstChild, this.isCurrent ? "" : `${this.#what} could not be loaded. ${result.message}`);
    if (this.isCurrent) result();
    this.onDone?.();
  }

  #isDue() {
    const isBusy = performance.now() < this.#busyUntil || !this.node.hidden;
    const isOld = performance.now() - this.#loaded.at > (isBusy ? this.#pauseMs : QUIET_MS);
    return !document.hidden && !this.#isLoading && (isOld || this.#loaded.day !== today());
  }
}
