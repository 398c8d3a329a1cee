// Bars for the hours of a day.

import { element, percent } from "../dom.js";
import { hourName, now } from "./time.js";

export const sumIn = (counts, { since, until }) =>
  counts.reduce((sum, row) => sum + (row.since >= since && row.since < until ? row.count : 0), 0);

/** One column for each hour, with a bar for each series. */
export function drawHours(columns, hours, series) {
  const most = Math.max(1, ...series.flat());
  hours.forEach((hour, index) => {
    const bars = series.map((counts, number) => {
      const bar = element("span", counts[index] ? `bar series${number % 4}` : "bar");
      bar.style.height = percent(counts[index] / most);
      return bar;
    });
    const column = columns[index];
    column.querySelector(".bars").replaceChildren(...bars);
    column.classList.toggle("future", hour.since > now());
    const start = new Date(1000 * hour.since).getHours();
    column.dataset.name = start % 3 ? "" : hourName(hour.since);
    column.classList.toggle("minor", start % 6 !== 0);
  });
}
