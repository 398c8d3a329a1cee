import { fromHtml } from "./dom.js";

/** A switch that shows the daemon's state. `send(on)` resolves to whether the daemon took the change. */
export class Switch {
  node = fromHtml(`<label class="switch"><input type="checkbox" role="switch"><span></span></label>`);
  #input = this.node.firstChild;
  #isSending = false;
  #texts;

  /** `texts` are its labels when it is on and off. */
  constructor(texts, send) {
    this.#texts = texts;
    this.set(false);
    this.#input.onchange = async () => {
      const on = this.#input.checked;
      this.#isSending = true;
      const isTaken = await send(on);
      this.#isSending = false;
      this.set(isTaken ? on : !on);
    };
  }

  /** Null while the state is unknown. */
  set(on) {
    if (this.#isSending) return;
    this.#input.disabled = on === null;
    this.#input.checked = on ?? this.#input.checked;
    this.node.lastChild.textContent = this.#texts[this.#input.checked ? 0 : 1] ?? this.#texts[0];
  }
}
