// A drawn zone or line as configuration: what would be wrong with it, and its YAML.

export const MAX_POINTS = { zone: 64, line: 2 };
export const MIN_POINTS = { zone: 3, line: 2 };

export function faultOf(kind, name, fractions) {
  // Whole thousandths make the tests exact.
  const points = fractions.map((point) => point.map((fraction) => Math.round(1000 * fraction)));
  if (!name.trim()) return "It needs a name.";
  if (/[\p{C}\p{Z}]/u.test(name.replaceAll(" ", ""))) return "The name has an invisible character.";
  if (new Set(points.map(String)).size < points.length) return "Two points lie on the same spot.";
  if (kind === "line" || points.length < MIN_POINTS.zone) return "";
  if (points.every((point) => side(points[0], points[1], point) === 0)) return "The zone has no area.";
  const edges = points.map((point, index) => [point, points[(index + 1) % points.length]]);
  const crosses = edges.some((edge, index) =>
    edges.slice(index + 2, index ? undefined : -1).some((other) => meet(edge, other)),
  );
  return crosses ? "The outline crosses itself. Drag its points until it does not." : "";
}

/** Indented as under a camera in the usual layout. A second `zones:` or `lines:` there would be refused. */
export function yamlOf(kind, name, points, isFirst) {
  const entry = `      ${quoted(name)}: [${points.map(([x, y]) => `[${x}, ${y}]`).join(", ")}]\n`;
  return isFirst ? `    ${kind}s:\n${entry}` : entry;
}

function quoted(name) {
  const isPlain = /^[a-z][\w-]*$/i.test(name) && !/^(y|n|yes|no|on|off|true|false|null)$/i.test(name);
  return isPlain ? name : JSON.stringify(name);
}

const side = ([ax, ay], [bx, by], [x, y]) => Math.sign((bx - ax) * (y - ay) - (by - ay) * (x - ax));

function meet([a, b], [c, d]) {
  const overlap = (axis) =>
    Math.max(a[axis], b[axis]) >= Math.min(c[axis], d[axis]) && Math.max(c[axis], d[axis]) >= Math.min(a[axis], b[axis]);
  return side(a, b, c) * side(a, b, d) <= 0 && side(c, d, a) * side(c, d, b) <= 0 && overlap(0) && overlap(1);
}
