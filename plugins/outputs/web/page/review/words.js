export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const notA = (label) => `Not ${/^[aeiou]/i.test(label) ? "an" : "a"} ${label}`;
export const counted = (count, one, many = `${one}s`) => `${count.toLocaleString()} ${count === 1 ? one : many}`;

/** What happened in an event. A plugin's stage may have kinds of its own. */
export function deedOf({ kind, zone, line, direction }) {
  if (kind === "visit") return "In view";
  if (kind === "zone") return `In ${zone}`;
  if (kind === "loiter") return `Loitering in ${zone}`;
  return kind === "line" ? `Crossed ${line}: ${direction}` : capital([kind, zone, line].filter(Boolean).join(" "));
}
