// The crossings of each line, by direction: for the hours of a day, and for the days up to it.

import { element, fromHtml, setText } from "../dom.js";
import { linkTo, readFilters } from "./address.js";
import { drawHours, sumIn } from "./chart.js";
import { FilterBar } from "./filters.js";
import { Loader, get } from "./loading.js";
import { addDays, dayName, hoursOf, spanName, spanOf, today } from "./time.js";
import { counted } from "./words.js";

const DAYS = 7;
const CARD = `<article class="card line-counts">
  <header><h2></h2><p class="hint"></p><a class="button quiet">See who crossed</a></header>
  <div class="by-hour">
    <ul class="totals"></ul>
    <div class="hours" aria-hidden="true"></div>
    <p class="hint gaps"></p>
    <details><summary>By hour, in numbers</summary><table></table></details>
  </div>
  <table class="by-day"></table>
</article>`;
const HOUR = `<div class="hour"><span class="bars"></span></div>`;

const node = fromHtml(`<section class="review" aria-label="Counts"><div class="lines"></div><p class="card empty" role="status"></p></section>`);
const [lines, empty] = node.children;
const bar = new FilterBar("counts", { hasPlaces: false });
const loader = new Loader("The counts", load, 4000);
node.prepend(bar.node, loader.node);
const cards = new Map();
let filters, loadedFor;

export const counts = {
  node,
  tab: "counts",
  show(address) {
    const { camera, label, day } = readFilters(address);
    bar.show((filters = { camera, label, day }));
    loader.start();
  },
  hide: () => loader.stop(),
  receive: (message) => loader.receive(message),
};

loader.onDone = () => (lines.hidden = empty.hidden = loadedFor !== filters);

async function load() {
  const { camera, label } = filters;
  const day = filters.day || today();
  const span = { since: spanOf(addDays(day, 1 - DAYS)).since, until: spanOf(day).until };
  const [{ counts, outages }, names] = await Promise.all([get("activity", { camera, label, kind: "line", ...span }), get("names")]);
  return () => {
    loadedFor = filters;
    bar.show(filters, names);
    // A direction that nobody has taken is shown too, with a count of 0.
    const all = [...counts, ...names.directions.filter((row) => !camera || row.camera === camera)];
    const keys = [...new Set(all.map((row) => JSON.stringify([row.camera, row.line])))].sort();
    if (String(keys) !== String([...cards.keys()])) {
      cards.clear();
      lines.replaceChildren(...keys.map((key) => cards.set(key, fromHtml(CARD)).get(key)));
    }
    for (const [key, card] of cards) {
      const [name, line] = JSON.parse(key);
      const own = all.filter((row) => row.camera === name && row.line === line);
      showLine(card, name, line, day, own);
      setText(card.querySelector(".gaps"), gapsIn(day, outages.filter(({ camera = name }) => camera === name), names));
    }
    setText(empty, keys.length ? "" : "No line is drawn. Draw one across a path under Live, and its crossings are counted here.");
  };
}

function showLine(card, camera, line, day, counts) {
  const directions = [...new Set(counts.map((row) => row.direction))].sort();
  const series = directions.map((direction) => counts.filter((row) => row.direction === direction));
  const sumsIn = (span) => series.map((rows) => sumIn(rows, span));
  const hours = hoursOf(day);
  setText(card.querySelector("h2"), line);
  setText(card.querySelector("header p"), `${camera} · ${dayName(day)}`);
  Object.assign(card.querySelector("header a"), {
    href: linkTo("events", { ...filters, camera, line, day }),
    ariaLabel: `See who crossed ${line} at ${camera}`,
  });

  const totals = sumsIn(spanOf(day)).map((sum, number) => {
    const total = element("li", `series${number % 4}`, ` ${directions[number]}`);
    total.prepend(element("strong", "", sum.toLocaleString()));
    return total;
  });
  card.querySelector(".totals").replaceChildren(...totals);
  const columns = hours.map((hour) => {
    const title = `${spanName(hour)}: ${sumsIn(hour).map((sum, number) => `${sum} ${directions[number]}`).join(", ")}`;
    return Object.assign(fromHtml(HOUR), { title });
  });
  drawHours(columns, hours, series.map((rows) => hours.map((hour) => sumIn(rows, hour))));
  card.querySelector(".hours").replaceChildren(...columns);

  const days = Array.from({ length: DAYS }, (_, back) => addDays(day, -back));
  fillTable(card.querySelector("details table"), ["Hour", ...directions], hours.map((hour) => [spanName(hour), ...sumsIn(hour)]));
  fillTable(card.querySelector(".by-day"), ["Day", ...directions], days.map((day) => [dayName(day, "short"), ...sumsIn(spanOf(day))]));
}

function gapsIn(day, outages, { outputs }) {
  if (!outputs.includes("history")) return "Without the history output, only the latest events are counted.";
  const span = spanOf(day);
  const count = outages.filter(({ since, until = Infinity }) => since < span.until && until >= span.since).length;
  return count ? `Crossings may be missing, because of ${counted(count, "outage")}.` : "";
}

function fillTable(table, headings, rows) {
  const rowOf = (cells, isHeading) => {
    const row = element("tr", "");
    row.append(...cells.map((cell, index) => element(isHeading || !index ? "th" : "td", "", cell.toLocaleString())));
    return row;
  };
  const written = JSON.stringify([headings, rows]);
  if (table.dataset.written !== written) table.replaceChildren(rowOf(headings, true), ...rows.map((cells) => rowOf(cells)));
  table.dataset.written = written;
}
