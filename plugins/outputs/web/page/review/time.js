// Times are Unix seconds. Days are "2027-01-31" in the browser's time zone, and need not have 24 hours.

const HOUR = 3600;
const dateOf = (seconds) => new Date(1000 * seconds);

function formatter(options) {
  const { format } = new Intl.DateTimeFormat([], options);
  return (seconds) => format(dateOf(seconds));
}

export const now = () => Date.now() / 1000;
export const clock = formatter({ hour: "numeric", minute: "2-digit" });
export const exactClock = formatter({ hour: "numeric", minute: "2-digit", second: "2-digit" });
export const hourName = formatter({ hour: "numeric" });

export function dayOf(seconds) {
  const date = dateOf(seconds);
  const pad = (number, length) => String(number).padStart(length, "0");
  return `${pad(date.getFullYear(), 4)}-${pad(date.getMonth() + 1, 2)}-${pad(date.getDate(), 2)}`;
}

export const today = () => dayOf(now());

function startOf(day, daysLater = 0) {
  const [year, month, date] = day.split("-").map(Number);
  return new Date(year, month - 1, date + daysLater) / 1000;
}

export const isDay = (text) => /^\d{4}-\d\d-\d\d$/.test(text) && dayOf(startOf(text)) === text;
export const addDays = (day, count) => dayOf(startOf(day, count));
export const spanOf = (day) => ({ since: startOf(day), until: startOf(day, 1) });

export function hoursOf(day) {
  const { since, until } = spanOf(day);
  return Array.from({ length: Math.ceil((until - since) / HOUR) }, (_, index) => {
    return { since: since + index * HOUR, until: Math.min(until, since + (index + 1) * HOUR) };
  });
}

export const spanName = ({ since, until }) => `${clock(since)} – ${clock(until)}`;

export function dayName(day, length = "long") {
  if (day === today()) return "Today";
  if (day === addDays(today(), -1)) return "Yesterday";
  const year = day.slice(0, 4) === today().slice(0, 4) ? undefined : "numeric";
  return formatter({ weekday: length, day: "numeric", month: length, year })(startOf(day));
}

/** With its day, unless that is `day`. */
export function timeOn(day, seconds, format = clock) {
  return dayOf(seconds) === day ? format(seconds) : `${dayName(dayOf(seconds), "short")}, ${format(seconds)}`;
}

export function duration(seconds) {
  if (seconds < 90) return `${Math.max(1, Math.round(seconds))} s`;
  if (seconds < 90 * 60) return `${Math.round(seconds / 60)} min`;
  return seconds < 48 * HOUR ? `${+(seconds / HOUR).toFixed(1)} h` : `${Math.round(seconds / (24 * HOUR))} days`;
}
