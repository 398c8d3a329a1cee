// The events that were marked as false, each of which can be undone.

import { change } from "../changes.js";
import { fromHtml, setText, toast } from "../dom.js";
import { eventLink } from "./address.js";
import { Loader, get } from "./loading.js";
import { RetriedPicture, thumbnailOf } from "./picture.js";
import { timeOn } from "./time.js";
import { notA } from "./words.js";

const ROW = `<li class="visitor"><a><span class="what"></span> <span class="where"></span></a><button>Undo</button></li>`;
const node = fromHtml(`<section class="review marks" aria-label="Marks">
  <nav class="row"><a class="button" href="#events">‹ Events</a></nav>
  <div class="card list">
    <header>
      <h2 tabindex="-1">Events marked as false</h2>
      <p class="hint">A camera ignores whatever looks like one of these in the same place.</p>
    </header>
    <ol></ol>
    <p class="empty" role="status"></p>
  </div>
</section>`);
const [heading, list, empty] = ["h2", "ol", ".empty"].map((selector) => node.querySelector(selector));
const loader = new Loader("The marks", load, 5000);
node.querySelector("nav").after(loader.node);
let written;

export const marks = {
  node,
  tab: "events",
  show() {
    heading.focus({ preventScroll: true });
    loader.start();
  },
  hide: () => loader.stop(),
  receive: (message) => loader.receive(message),
};

async function load() {
  const { marks } = await get("marks");
  const described = marks.map((mark) => ({ ...mark, where: `${mark.camera} · ${timeOn("", mark.time)}` }));
  return () => {
    setText(empty, marks.length ? "" : "There are none. To mark a false alarm, open its event.");
    if (written !== (written = JSON.stringify(described))) list.replaceChildren(...described.map(rowOf));
  };
}

function rowOf({ event, label, where }) {
  const [row, picture] = [fromHtml(ROW), new RetriedPicture()];
  const [link, undo] = row.children;
  picture.show(thumbnailOf(event));
  link.prepend(picture.node);
  link.href = eventLink(event);
  setText(row.querySelector(".what"), notA(label));
  setText(row.querySelector(".where"), where);
  undo.ariaLabel = `Undo “${notA(label)}”, ${where}`;
  undo.onclick = async () => {
    if (!(await change(`page/events/${encodeURIComponent(event)}/unmark`))) return;
    toast("The mark is undone.");
    heading.focus({ preventScroll: true });
    loader.run();
  };
  return row;
}
