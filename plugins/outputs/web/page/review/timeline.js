// A day's activity and outages. Each hour is a radio button, so that the arrow keys move through the day.

import { element, fromHtml, percent, setText } from "../dom.js";
import { drawHours, sumIn } from "./chart.js";
import { get } from "./loading.js";
import { dayName, duration, hoursOf, now, spanName, spanOf, timeOn, today } from "./time.js";
import { counted } from "./words.js";

const MARKUP = `<section class="card timeline" aria-label="Timeline">
  <header><h2></h2><p class="hint total"></p><button class="quiet"></button></header>
  <div class="hours" role="radiogroup" aria-label="Hour"></div>
  <div class="outages"></div>
  <details hidden><summary></summary><ul></ul></details>
</section>`;
const HOUR = `<label class="hour"><input type="radio" name="hour"><span class="bars"></span></label>`;
const UNITS = { visit: ["visitor"], zone: ["entry", "entries"], line: ["crossing"], loiter: ["loiterer"] };
const CAUSES = { offline: "was offline", paused: "was not detecting", stopped: "was not running" };

export class Timeline {
  node = fromHtml(MARKUP);
  #choose;

  constructor(choose) {
    this.#choose = choose;
  }

  /** Resolves to a function that shows it. With no day chosen, it is today's. */
  async load(filters) {
    const { day: chosen, hour, ...names } = filters;
    const [day, kind] = [chosen || today(), names.kind || (names.zone && "zone") || (names.line && "line") || "visit"];
    const { counts, outages } = await get("activity", { ...names, kind, ...spanOf(day) });
    return () => {
      const describe = (count) => counted(count, ...(UNITS[kind] ?? ["event"]));
      const span = hour ? hoursOf(day)[hour] : spanOf(day);
      setText(this.#find("h2"), dayName(day) + (hour && `, ${spanName(span)}`));
      setText(this.#find(".total"), describe(sumIn(counts, span)));
      const wider = this.#find("button");
      setText(wider, hour ? "Whole day" : "All days");
      Object.assign(wider, { hidden: !chosen, onclick: () => this.#choose(hour ? { hour: "" } : { day: "" }) });
      this.#showHours(day, hour, counts, describe);
      this.#showOutages(day, outages);
    };
  }

  #showHours(day, chosen, counts, describe) {
    const [hours, columns] = [hoursOf(day), this.#find(".hours")];
    while (columns.children.length > hours.length) columns.lastChild.remove();
    while (columns.children.length < hours.length) columns.append(fromHtml(HOUR));
    const sums = hours.map((hour) => sumIn(counts, hour));
    drawHours(columns.children, hours, [sums]);
    [...columns.children].forEach((column, index) => {
      column.title = column.firstChild.ariaLabel = `${spanName(hours[index])}: ${describe(sums[index])}`;
      column.firstChild.checked = String(index) === chosen;
      column.firstChild.onchange = () => this.#choose({ day, hour: index });
    });
  }

  #showOutages(day, outages) {
    const { since: start, until: end } = spanOf(day);
    const texts = outages.map(({ camera = "sightd", cause, since, until, reason }) => {
      const when = `from ${timeOn(day, since)} ${until ? `for ${duration(until - since)}` : "until now"}`;
      return `${camera} ${CAUSES[cause] ?? cause} ${when}${reason ? `: ${reason}` : ""}`;
    });
    const marks = outages.map(({ since, until = now() }, index) => {
      const [from, to] = [since, until].map((time) => Math.min(1, Math.max(0, (time - start) / (end - start))));
      const mark = Object.assign(element("span", ""), { title: texts[index] });
      Object.assign(mark.style, { left: percent(from), width: percent(to - from) });
      return mark;
    });
    this.#find(".outages").replaceChildren(...marks);
    this.#find("details").hidden = !outages.length;
    setText(this.#find("summary"), `${counted(outages.length, "outage")}, when visitors could be missed`);
    const list = this.#find("ul");
    if (list.textContent !== texts.join("")) list.replaceChildren(...texts.map((text) => element("li", "", text)));
  }

  #find(selector) {
    return this.node.querySelector(selector);
  }
}
