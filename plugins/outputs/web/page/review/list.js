// The visitors' rows under their days. No row moves while the user points at the list, or is in it.

import { element, fromHtml, setText } from "../dom.js";
import { eventLink } from "./address.js";
import { RetriedPicture, thumbnailOf, versionOf } from "./picture.js";
import { clock, dayName, dayOf, duration, exactClock, now, timeOn } from "./time.js";
import { capital, counted, deedOf, notA } from "./words.js";

const ROW = `<li class="visitor"><a>
  <span class="what"></span> <span class="when"></span> <span class="where"></span> <span class="chips"></span>
</a></li>`;
const TOUCH_MS = 2000;
// Someone who is still loitering has a moment beyond any date.
const ONGOING = 1e11;

class Row {
  node = fromHtml(ROW);
  link = this.node.firstChild;
  picture = new RetriedPicture();

  constructor() {
    this.link.prepend(this.picture.node);
  }

  get day() {
    return dayOf(this.visitor.moment > ONGOING ? now() : this.visitor.moment);
  }

  show(filters, isCurrent) {
    const { id, camera, label, moment, since, until, is_open: isOpen, keep, mark, deeds } = this.visitor;
    const [what, when, where, chips] = this.link.querySelectorAll(".what, .when, .where, .chips");
    const stay = isOpen ? (isCurrent ? "in view" : "was in view") : until > since && duration(until - since);
    const arrival = (moment - since > 120 && `since ${timeOn(this.day, since)}`) || "";
    this.link.href = eventLink(id, filters);
    this.node.classList.toggle("open", isOpen && isCurrent);
    this.picture.show(thumbnailOf(id), versionOf(this.visitor));
    setText(what, capital(label));
    setText(when, moment < ONGOING ? exactClock(moment) : isCurrent ? "Now" : clock(until));
    setText(where, [camera, stay, arrival].filter(Boolean).join(" · "));
    const wanted = [
      mark && [notA(label), "mark"],
      keep && ["Kept", "kept"],
      ...byImportance(deeds).map((deed) => [deedOf(deed) + (deed.count > 1 ? ` ×${deed.count}` : ""), deed.kind]),
    ].filter(Boolean);
    if (chips.textContent === wanted.map(([text]) => `${text} `).join("")) return;
    chips.replaceChildren(...wanted.map(([text, kind]) => chip(`${text} `, kind)));
  }
}

/** A phone has room for few. Loitering comes first, and goes without saying that the zone was entered. */
function byImportance(deeds) {
  const loitering = deeds.filter(({ kind }) => kind === "loiter");
  return [...loitering, ...deeds.filter(({ zone }) => !loitering.some((other) => other.zone === zone))];
}

function chip(text, kind) {
  const node = element("span", "chip", text);
  node.dataset.kind = kind;
  return node;
}

export class VisitorList {
  node = fromHtml(`<ol id="visitors" aria-label="Visitors"></ol>`);
  /** Offers the rows that are held back. */
  news = fromHtml(`<button class="primary news" hidden></button>`);
  #rows = new Map();
  #headings = new Map();
  #placed = [];
  #touchedAt = -Infinity;
  #shown;

  constructor() {
    this.node.addEventListener("touchstart", () => (this.#touchedAt = performance.now()), { passive: true });
    this.news.onclick = () => {
      this.show(...this.#shown, true);
      scrollTo(0, 0);
      this.#placed[0]?.row.link.focus({ preventScroll: true });
    };
  }

  get visitors() {
    return [...this.#rows.values()].map((row) => row.visitor);
  }

  put(visitors) {
    for (const visitor of visitors) {
      if (!this.#rows.has(visitor.visitor)) this.#rows.set(visitor.visitor, new Row());
      this.#rows.get(visitor.visitor).visitor = visitor;
    }
  }

  remove(names) {
    for (const name of names) this.#rows.delete(name);
  }

  clear() {
    this.#rows.clear();
    this.#placed = [];
  }

  linkOf(name) {
    return this.#rows.get(name)?.link;
  }

  retryPictures() {
    for (const row of this.#rows.values()) row.picture.retry();
  }

  /** Rows may always be added at the bottom. Any other change of order waits until the user has let go. */
  show(filters, isCurrent, mayMove = !this.#isInUse()) {
    this.#shown = [filters, isCurrent];
    const sorted = [...this.#rows.values()].sort((one, other) => compare(other.visitor, one.visitor));
    const staying = new Set(mayMove ? [] : this.#placed.map(({ row }) => row));
    const below = sorted.slice(sorted.findLastIndex((row) => staying.has(row)) + 1);
    const isReplaced = staying.size && below.length === sorted.length;
    const added = isReplaced ? [] : below.map((row) => ({ row, day: row.day }));
    this.#placed = [...(mayMove ? [] : this.#placed), ...added];
    const nodes = this.#placed.flatMap(({ row, day }, index) => {
      row.show(filters, isCurrent);
      return day === this.#placed[index - 1]?.day ? [row.node] : [this.#heading(day), row.node];
    });
    arrange(this.node, nodes);
    const waiting = sorted.filter((row) => !row.node.isConnected).length;
    setText(this.news, `↑ ${counted(waiting, "new visitor")}`);
    this.news.hidden = !waiting;
  }

  #isInUse() {
    const isPointedAt = matchMedia("(hover: hover)").matches && this.node.matches(":hover");
    const isTouched = performance.now() - this.#touchedAt < TOUCH_MS;
    const isScrolled = this.node.getBoundingClientRect().top < 0;
    return isPointedAt || isTouched || isScrolled || this.node.querySelector(":focus-visible") !== null;
  }

  #heading(day) {
    if (!this.#headings.has(day)) this.#headings.set(day, fromHtml(`<li class="day"><h3></h3></li>`));
    setText(this.#headings.get(day).firstChild, dayName(day));
    return this.#headings.get(day);
  }
}

const compare = (one, other) => one.moment - other.moment || one.number - other.number;

/** Moves as few as it can, since a node that is moved loses the focus. */
function arrange(parent, nodes) {
  const wanted = new Set(nodes);
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}
