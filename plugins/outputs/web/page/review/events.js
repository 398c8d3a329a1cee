import { fromHtml } from "../dom.js";

const MAX_EVENTS = 30;
const ROW = `<li>
  <a target="_blank"><img loading="lazy" alt="The event's picture"></a>
  <div><p class="what"></p><p class="when"></p></div>
</li>`;
const list = fromHtml(`<ol id="events" class="card" aria-label="Events"></ol>`);
const rows = new Map();
let heardWhileLoading = null;

export const events = {
  node: list,
  tab: "events",
  show() {},
  receive: (message) => ({ hello: loadEvents, event: noteEvent })[message.type]?.(message),
};

/** Replaces the list, since what was open may have ended unheard. */
async function loadEvents() {
  const heard = (heardWhileLoading = []);
  const answer = await fetch("page/events").then((response) => response.json()).catch(() => ({}));
  if (heard !== heardWhileLoading) return;
  heardWhileLoading = null;
  if (!answer.events) return;
  const events = new Map([...answer.events, ...heard].map((event) => [event.id, event]));
  for (const id of rows.keys()) if (!events.has(id)) remove(id);
  events.forEach(noteEvent);
}

function noteEvent(event) {
  heardWhileLoading?.push(event);
  if (!rows.has(event.id)) {
    const row = fromHtml(ROW);
    const older = [...list.children].find((other) => Number(other.dataset.since) <= event.since);
    Object.assign(row.dataset, { id: event.id, since: event.since });
    list.insertBefore(row, older ?? null);
    rows.set(event.id, row);
  }
  fill(rows.get(event.id), event);
  if (rows.size > MAX_EVENTS) remove(list.lastElementChild.dataset.id);
}

function remove(id) {
  rows.get(id).remove();
  rows.delete(id);
}

function fill(row, event) {
  const isOpen = event.phase === "start" || event.phase === "update";
  const deeds = {
    visit: isOpen ? "in view" : "was seen",
    zone: `in ${event.zone}`,
    loiter: `loitering in ${event.zone}`,
    line: `crossed ${event.line}, ${event.direction}`,
  };
  row.classList.toggle("open", isOpen);
  row.querySelector(".what").textContent = `${event.label} #${event.track} ${deeds[event.kind] ?? event.kind}`;
  const parts = [event.camera, moment(event.since), event.phase === "end" && span(event.duration)];
  row.querySelector(".when").textContent = parts.filter(Boolean).join(" · ");

  const [link, image] = [row.querySelector("a"), row.querySelector("img")];
  const address = `page/events/${encodeURIComponent(event.id)}.jpg`;
  image.onerror = () => {
    image.hidden = true;
    link.removeAttribute("href");
  };
  // The best picture is known only at the end, and so has an address of its own.
  const source = isOpen ? `${address}?open` : address;
  if (image.getAttribute("src") === source) return;
  Object.assign(image, { src: source, hidden: false });
  link.href = `${address}?large`;
}

function moment(seconds) {
  const date = new Date(1000 * seconds);
  const isToday = date.toDateString() === new Date().toDateString();
  return date.toLocaleString([], isToday ? { timeStyle: "medium" } : { dateStyle: "short", timeStyle: "short" });
}

function span(seconds) {
  if (seconds < 90) return `${seconds.toFixed(seconds < 10 ? 1 : 0)} s`;
  return seconds < 5400 ? `${Math.round(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`;
}
