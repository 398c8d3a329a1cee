// Shows the view that the address selects, and hands every view the daemon's messages.

import { live } from "./cameras/live.js";
import { showSession } from "./changes.js";
import { showHealth } from "./health.js";
import { counts } from "./review/counts.js";
import { event } from "./review/event.js";
import { events } from "./review/events.js";
import { marks } from "./review/marks.js";
import { follow, watch } from "./stream.js";

/**
 * By the first key after the "#", as in #camera=door or #events&label=person. A view has:
 * - `node`, its element, and `tab`, the key in the header's link that it belongs to;
 * - `show(address)`, called with the URLSearchParams at each change of the address. It may also have:
 * - `hide()`, and `receive(message)`, which is called while it is hidden too. `{type: "break"}` means that the daemon
 *   has gone, and a `hello` that events may have been missed;
 * - `mayLeave()`, which resolves to false to keep the address as it is.
 * A view that wants live pictures calls `watch` in `show`.
 */
const VIEWS = { live, camera: live, events, event, counts, marks };

const views = [...new Set(Object.values(VIEWS))];
let shown = null;
let shownAt = location.href;

async function route() {
  const wanted = location.href;
  if (shown?.mayLeave) {
    history.replaceState(history.state, "", shownAt);
    if (!(await shown.mayLeave())) return;
    history.replaceState(history.state, "", wanted);
  }
  const address = new URLSearchParams(location.hash.slice(1));
  const [key] = address.keys();
  const view = Object.hasOwn(VIEWS, key) ? VIEWS[key] : live;
  if (view !== shown) {
    shown?.hide?.();
    for (const other of views) other.node.hidden = other !== view;
    scrollTo(0, 0);
  }
  [shown, shownAt] = [view, wanted];
  for (const link of document.querySelectorAll(".top nav a")) {
    link.setAttribute("aria-current", link.hash === `#${view.tab}` ? "page" : "false");
  }
  watch({ only: "" });
  view.show(address);
}

document.querySelector("main").append(...views.map((view) => view.node));
addEventListener("hashchange", route);
await route();
follow((message) => {
  if (message.type === "hello") showSession();
  showHealth(message);
  for (const view of views) view.receive?.(message);
});
