// The view of past events: filters, a timeline, and a row for each visitor.

import { fromHtml, setText, toast } from "../dom.js";
import { linkTo, readFilters, selectionOf } from "./address.js";
import { FilterBar } from "./filters.js";
import { VisitorList } from "./list.js";
import { Loader, get } from "./loading.js";
import { Timeline } from "./timeline.js";

const MAX_NAMED = 200;
const node = fromHtml(`<section class="review" aria-label="Events">
  <div class="card list">
    <p class="empty" role="status"></p>
    <button class="more" hidden>Show older</button>
  </div>
  <footer class="notes"><a href="#marks">Events marked as false</a><p class="hint"></p></footer>
</section>`);
const [empty, more, notes] = [".empty", ".more", ".notes p"].map((selector) => node.querySelector(selector));
const bar = new FilterBar("events", { hasPlaces: true });
const timeline = new Timeline((changes) => bar.choose(changes));
const list = new VisitorList();
const loader = new Loader("The events", load);
node.prepend(bar.node, loader.node, timeline.node, list.news);
empty.before(list.node);

let filters = readFilters(new URLSearchParams());
/** How far back the list is whole: undefined before its first page, and null if it reaches the history's start. */
let reach;
let loadedFor = null;
let isLoadingMore = false;
let left = { scroll: 0, visitor: null };

export const events = {
  node,
  tab: "events",
  show(address) {
    const isBack = !node.classList.contains("shown") && linkTo("events", readFilters(address)) === loadedFor;
    filters = readFilters(address);
    node.classList.add("shown");
    bar.show(filters);
    if (isBack) {
      list.show(filters, loader.isCurrent, left.hasDeleted);
      scrollTo(0, left.scroll);
      list.linkOf(left.visitor)?.focus({ preventScroll: true });
      list.linkOf(left.visitor)?.scrollIntoView({ block: "nearest" });
    }
    node.ariaBusy = !isBack;
    loader.start();
  },
  hide() {
    node.classList.remove("shown");
    left = { scroll: scrollY, visitor: null };
    loader.stop();
  },
  receive(message) {
    loader.receive(message);
    if (message.type === "hello") list.retryPictures();
    // Each second's `health` gives the rows that were held back their turn.
    if (!node.hidden && (message.type === "break" || (message.type === "health" && !list.news.hidden))) showList();
  },
};

/** From an event's page, so that the list shows what was done there, and goes back to that row. */
export function noteVisitor(visitor, { isDeleted = false } = {}) {
  left = { ...left, visitor: visitor.visitor, hasDeleted: left.hasDeleted || isDeleted };
  const known = list.visitors.find((other) => other.visitor === visitor.visitor);
  if (isDeleted) list.remove([visitor.visitor]);
  else if (known) list.put([{ ...known, keep: visitor.keep, mark: visitor.mark }]);
}

async function load() {
  const [wanted, selection] = [linkTo("events", filters), selectionOf(filters)];
  const [page, names, showTimeline] = await Promise.all([get("visitors", selection), get("names"), timeline.load(filters)]);
  const floor = page.next ?? -Infinity;
  // After a long absence, the newest page no longer joins up with the rows that are there.
  const isJoined = wanted === loadedFor && (!page.next || list.visitors.some(({ moment, is_open: isOpen }) => !isOpen && moment >= floor));
  const fresh = new Set(page.visitors.map(({ visitor }) => visitor));
  const mayHaveChanged = ({ visitor, moment, is_open: isOpen, mark }) => !fresh.has(visitor) && (isOpen || mark || moment >= floor);
  const doubted = isJoined ? list.visitors.filter(mayHaveChanged).slice(0, MAX_NAMED).map(({ visitor }) => visitor) : [];
  const named = doubted.length ? (await get("visitors", selection, doubted.map((name) => ["visitor", name]))).visitors : [];
  return () => {
    if (wanted !== loadedFor) list.clear();
    const kept = new Set([...fresh, ...named.map(({ visitor }) => visitor)]);
    list.remove((isJoined ? doubted : list.visitors.map(({ visitor }) => visitor)).filter((name) => !kept.has(name)));
    list.put([...named, ...page.visitors]);
    if (!isJoined || !page.next) reach = page.next;
    loadedFor = wanted;
    bar.show(filters, names);
    showTimeline();
    setText(notes, notesOn(names));
  };
}

async function loadMore() {
  const [wanted, before] = [loadedFor, reach];
  if (isLoadingMore || !before || wanted !== linkTo("events", filters)) return;
  isLoadingMore = true;
  try {
    const page = await get("visitors", { ...selectionOf(filters), before });
    if (wanted !== loadedFor || before !== reach) return;
    const hadFocus = more.matches(":focus-visible");
    list.put(page.visitors);
    reach = page.next;
    showList();
    if (hadFocus) list.linkOf(page.visitors[0]?.visitor)?.focus();
  } catch (error) {
    toast(`Older events could not be loaded. ${error.message}`, "bad");
  } finally {
    isLoadingMore = false;
  }
}

function showList() {
  // What was loaded for other filters must not pass for the answer to these.
  const isLoaded = loadedFor === linkTo("events", filters);
  if (!isLoaded && loader.node.hidden) return;
  list.node.parentNode.hidden = timeline.node.hidden = !isLoaded;
  list.show(filters, loader.isCurrent);
  more.hidden = !reach;
  const isFiltered = Object.values(filters).some(Boolean);
  const nothing = isFiltered ? "Nothing matches these filters." : "Nothing has happened yet.";
  setText(empty, list.visitors.length || !loader.isCurrent ? "" : nothing);
}

function notesOn({ outputs, utc_offset: offset }) {
  const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  return [
    !outputs.includes("history") && "Only the latest events are kept, until sightd restarts. The history output keeps them.",
    !outputs.includes("snapshots") && "Only the latest pictures are kept. The snapshots output keeps them.",
    offset !== -60 * new Date().getTimezoneOffset() && `Times are in this device's time zone (${zone}), not the cameras'.`,
  ].filter(Boolean).join(" ");
}

loader.onDone = () => {
  node.ariaBusy = false;
  showList();
};
more.onclick = loadMore;
