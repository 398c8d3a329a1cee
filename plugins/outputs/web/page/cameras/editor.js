import { change } from "../changes.js";
import { ask, fromHtml, setText, toast } from "../dom.js";

/**
 * What the forms for settings have in common. A form has:
 * - `title`, `node`, and `entries`, the settings that it shows;
 * - `state()`, which differs once something has been entered, `fault()`, and `edits()` for the daemon;
 * - perhaps `open()`, `close()`, and `removal()`, the edits that remove its subject.
 * It sends an `input` event at each change.
 */
export class Editor {
  node = fromHtml(`<form class="editor card">
    <h2 tabindex="-1"></h2>
    <button type="button" class="reset quiet">Go back to the configuration file</button>
    <div class="row actions">
      <p class="warning" role="alert"></p>
      <button class="primary">Save</button>
      <button type="button" class="cancel">Cancel</button>
      <button type="button" class="danger remove">Remove</button>
    </div>
  </form>`);
  #camera;
  #form;
  #onClose;
  #initial;
  #listening = new AbortController();

  constructor(camera, form, onClose) {
    [this.#camera, this.#form, this.#onClose] = [camera, form, onClose];
    const [heading, remove, reset] = ["h2", ".remove", ".reset"].map((selector) => this.node.querySelector(selector));
    heading.textContent = form.title;
    heading.after(form.node);
    this.node.oninput = () => this.#warn(form.fault());
    this.node.onsubmit = (event) => {
      event.preventDefault();
      const fault = form.fault({ isFinal: true });
      if (fault) this.#warn(fault);
      else if (this.#isDirty()) this.#send(form.edits(), "Saved");
      else onClose();
    };
    this.node.querySelector(".cancel").onclick = () => this.#cancel();
    remove.hidden = !form.removal;
    remove.onclick = async () => (await ask(`Remove ${form.title}?`, "Remove")) && this.#send(form.removal(), "Removed");
    const resets = form.entries.filter((entry) => entry.is_changed && (entry.is_written || !form.removal));
    reset.hidden = !resets.length;
    reset.onclick = async () => {
      const edits = resets.map(({ setting }) => ({ setting, reset: true }));
      if (await ask("Discard what was set here on the page?", "Discard")) this.#send(edits, "Back as in the file");
    };
  }

  /** Call it once `node` is on the page. */
  open() {
    this.#form.open?.();
    this.#initial = JSON.stringify(this.#form.state());
    this.node.querySelector("h2").focus({ preventScroll: true });
    const { signal } = this.#listening;
    addEventListener("beforeunload", (event) => this.#isDirty() && event.preventDefault(), { signal });
    addEventListener("keydown", (event) => event.key === "Escape" && this.#escape(event), { signal });
  }

  close() {
    this.#listening.abort();
    this.#form.close?.();
    this.node.remove();
  }

  async mayLeave() {
    return !this.#isDirty() || ask("Discard your changes?", "Discard", "Keep editing");
  }

  #escape(event) {
    if (document.querySelector("dialog[open]")) return;
    // Or the same key would close the question.
    event.preventDefault();
    this.#cancel();
  }

  async #cancel() {
    if (await this.mayLeave()) this.#onClose();
  }

  async #send(edits, done) {
    if (this.node.ariaBusy) return;
    this.node.ariaBusy = "true";
    const isMade = await change("page/settings", { camera: this.#camera, edits }, (reason) => this.#warn(reason));
    this.node.ariaBusy = null;
    if (!isMade) return;
    toast(done);
    if (this.node.isConnected) this.#onClose();
  }

  #isDirty() {
    return JSON.stringify(this.#form.state()) !== this.#initial;
  }

  #warn(text) {
    setText(this.node.querySelector(".warning"), text);
  }
}
