// The filters as the address holds them, as in #events&camera=door&day=2027-01-31&hour=14.

import { hoursOf, isDay, spanOf } from "./time.js";

const NAMES = ["camera", "label", "zone", "line", "kind"];

/** `hour` counts from the day's start, so it is also clear on a day whose clock repeats an hour. */
export function readFilters(address) {
  const filters = Object.fromEntries(NAMES.map((key) => [key, address.get(key) ?? ""]));
  const day = isDay(address.get("day")) ? address.get("day") : "";
  return { ...filters, day, hour: day && hoursOf(day)[address.get("hour")]?.since ? address.get("hour") : "" };
}

export const toQuery = (fields) => new URLSearchParams(Object.entries(fields).filter(([, value]) => (value ?? "") !== ""));

/** `view` is "events", for example, or "event=" and an id. */
export const linkTo = (view, filters = {}) => ["#" + view, String(toQuery(filters))].filter(Boolean).join("&");

export const eventLink = (id, filters) => linkTo(`event=${encodeURIComponent(id)}`, filters);

/** The filters as the daemon takes them. A day is the browser's own. */
export function selectionOf({ day, hour, ...names }) {
  return { ...names, ...(day && (hour ? hoursOf(day)[hour] : spanOf(day))) };
}
