// One event's page, with all that its visitor did.

import { change } from "../changes.js";
import { ask, element, fromHtml, setText, toast } from "../dom.js";
import { eventLink, linkTo, readFilters, selectionOf } from "./address.js";
import { noteVisitor } from "./events.js";
import { Loader, get } from "./loading.js";
import { Player, clipOf, pictureOf } from "./player.js";
import { dayName, dayOf, duration, exactClock, timeOn } from "./time.js";
import { capital, deedOf, notA } from "./words.js";

const node = fromHtml(`<section class="review event" aria-label="Event">
  <nav class="row" aria-label="Other events">
    <a class="button back">‹ Events</a>
    <a class="button newer" title="The left arrow key">← Newer</a>
    <a class="button older" title="The right arrow key">Older →</a>
  </nav>
  <p class="card empty" role="status"></p>
  <div class="columns" hidden>
    <div class="card facts">
      <header><h2 tabindex="-1"></h2><p class="hint about"></p></header>
      <ol class="deeds" aria-label="What happened"></ol>
      <div class="row downloads"></div>
      <div class="row stored"><button class="keep"></button><button class="danger delete">Delete</button></div>
      <div class="teach"><button class="mark"></button><p class="hint"><span></span> <a href="#marks">All marks</a></p></div>
    </div>
  </div>
</section>`);
const find = (selector) => node.querySelector(selector);
const player = new Player();
const loader = new Loader("The event", load);
find(".columns").prepend(player.node);
find("nav").after(loader.node);

let id, filters;
let visitor = null;
let wantsFocus = false;

export const event = {
  node,
  tab: "events",
  show(address) {
    wantsFocus = !id;
    [id, filters] = [address.get("event"), readFilters(address)];
    find(".back").href = linkTo("events", filters);
    loader.start();
  },
  hide() {
    [id, visitor, find(".columns").hidden] = [null, null, true];
    setText(find(".empty"), "");
    loader.stop();
    player.clear();
  },
  receive(message) {
    loader.receive(message);
    if (message.type === "hello") player.picture.retry();
    if (message.type === "break" && visitor) showDeeds();
  },
};

async function load() {
  const asked = get("visitor", { ...selectionOf(filters), event: id });
  const [found, { outputs }] = await Promise.all([asked.catch(nullIfGone), get("names")]);
  return () => {
    visitor = found;
    const hasHistory = outputs.includes("history");
    const why = hasHistory ? "It was deleted, or has passed the history's limits." : "Without the history output, only the latest are.";
    setText(find(".empty"), visitor ? "" : `This event is not kept. ${why}`);
    for (const way of ["newer", "older"]) setLink(find(`.${way}`), visitor?.[way] && eventLink(visitor[way], filters));
    find(".columns").hidden = !visitor;
    if (visitor) showVisitor(hasHistory);
    else player.clear();
  };
}

function nullIfGone(error) {
  if (error.status !== 404) throw error;
  return null;
}

/** One that leads nowhere can still hold the focus. */
function setLink(link, address) {
  Object.assign(link, { href: address || location.hash, ariaDisabled: !address });
}

function showVisitor(hasHistory) {
  const { camera, label, keep, mark, event: shown } = visitor;
  const when = `${dayName(dayOf(shown.since))}, ${exactClock(shown.since)}`;
  setText(find("h2"), `${capital(label)} at ${camera}`);
  setText(find(".about"), `${when} · ${Math.round(100 * shown.score)}% sure`);
  player.show(shown, `The ${label} at ${camera}`);
  showDeeds();
  showDownloads(shown);
  find(".stored").hidden = !hasHistory;
  Object.assign(find(".keep"), { ariaPressed: keep, title: "A kept visit is never deleted to make room" });
  setText(find(".keep"), keep ? "★ Kept" : "☆ Keep");
  setText(find(".mark"), mark ? `Undo “${notA(label)}”` : notA(label));
  const lesson = "whatever looks like this in this place";
  setText(find(".teach span"), mark ? `The camera ignores ${lesson}.` : `A false alarm? This teaches the camera to ignore ${lesson}.`);
  noteVisitor(visitor);
  if (wantsFocus) find("h2").focus({ preventScroll: true });
  wantsFocus = false;
}

function showDeeds() {
  const lengthOf = ({ phase, duration: seconds }) => {
    if (phase === "start") return loader.isCurrent ? "going on" : "had not ended";
    return phase === "end" ? duration(seconds) : "";
  };
  showLinks(find(".deeds"), visitor.events, "<li><a></a></li>", (link, deed) => {
    Object.assign(link, { href: eventLink(deed.id, filters), ariaCurrent: deed.id === visitor.event.id });
    const texts = [timeOn(dayOf(visitor.event.since), deed.since, exactClock), deedOf(deed), lengthOf(deed)];
    if (link.textContent !== texts.join(" ") + " ") link.replaceChildren(...texts.map((text) => element("span", "", `${text} `)));
  });
}

function showDownloads({ id, camera, since, clip_parts: parts = 0 }) {
  const clips = Array.from({ length: parts }, (_, index) => [clipOf(id, index + 1), parts > 1 ? `clip ${index + 1}` : "clip"]);
  const name = `${camera} ${dayOf(since)} ${new Date(1000 * since).toTimeString().slice(0, 8).replaceAll(":", ".")}`;
  showLinks(find(".downloads"), [[pictureOf(id), "picture"], ...clips], `<span><a class="button"></a></span>`, (link, [href, what]) => {
    Object.assign(link, { href, download: `${name}.${what === "picture" ? "jpg" : "mp4"}`, ariaLabel: `Download the ${what}` });
    link.parentNode.className = what === "picture" ? "of-picture" : "";
    setText(link, `↓ ${capital(what)}`);
  });
}

/** It keeps the links that are there, since one may have the focus. */
function showLinks(parent, items, markup, fill) {
  while (parent.children.length > items.length) parent.lastChild.remove();
  items.forEach((item, index) => fill((parent.children[index] ?? parent.appendChild(fromHtml(markup))).firstChild, item));
}

// The event that was shown before must not pass for one that failed to load.
loader.onDone = () => {
  if (visitor?.event.id === id) return showDeeds();
  [visitor, find(".columns").hidden] = [null, true];
  player.clear();
};

const pathOf = (kind, name, action) => `page/${kind}/${encodeURIComponent(name)}/${action}`;

find(".keep").onclick = async () => {
  const keep = !visitor.keep;
  if (!(await change(pathOf("visitors", visitor.visitor, "keep"), { keep }))) return;
  toast(keep ? "Kept until you delete it." : "No longer kept.");
  loader.run();
};

find(".mark").onclick = async () => {
  const { id, mark } = visitor;
  const refused = (reason) => toast(mark ? reason : `The camera cannot learn from this event. ${reason}`, "bad");
  if (!(await change(pathOf("events", mark ?? id, mark ? "unmark" : "mark"), {}, refused))) return;
  toast(mark ? "The mark is undone." : "The camera will ignore this.");
  loader.run();
};

find(".delete").onclick = async () => {
  const doomed = visitor;
  if (doomed.is_open) return toast("This visit is still going on. Delete it when it has ended.", "bad");
  const question = `Delete this ${doomed.keep ? "kept " : ""}visit, with its pictures, its counts and any clip that shows no other?`;
  if (!(await ask(question, "Delete")) || !(await change(pathOf("visitors", doomed.visitor, "delete")))) return;
  toast("Deleted.");
  noteVisitor(doomed, { isDeleted: true });
  const next = doomed.older ?? doomed.newer;
  if (visitor?.visitor === doomed.visitor) location.replace(next ? eventLink(next, filters) : linkTo("events", filters));
};

// Stepping through events replaces the address, so that Back leads to the list.
node.onclick = (click) => {
  const link = click.target.closest(".newer, .older, .deeds a");
  if (!link || click.ctrlKey || click.metaKey || click.shiftKey) return;
  click.preventDefault();
  if (link.ariaDisabled !== "true") location.replace(link.href);
};

addEventListener("keydown", ({ key, target, altKey, ctrlKey, metaKey, shiftKey }) => {
  const way = { ArrowLeft: ".newer", ArrowRight: ".older" }[key];
  if (way && visitor && !(altKey || ctrlKey || metaKey || shiftKey || target.closest("video, dialog"))) find(way).click();
});
