// The geometry of drawn shapes, as the daemon judges it.

export const MAX_CORNERS = 64;

/** Too few points are a fault only when the shape is final. */
export function faultOf(kind, fractions, { isFinal = false } = {}) {
  // Whole billionths make the tests exact, and the products need BigInt.
  const points = fractions.map((point) => point.map((fraction) => BigInt(Math.round(1e9 * fraction))));
  if (new Set(points.map(String)).size < points.length) return "Two points lie on the same spot.";
  if (kind === "line") return isFinal && points.length < 2 ? "Tap both ends on the picture first." : "";
  if (points.length < 3) return isFinal ? "Tap at least three corners on the picture first." : "";
  if (points.every((point) => side(points[0], points[1], point) === 0)) return "The corners lie on one straight line.";
  const edges = points.map((point, index) => [point, points[(index + 1) % points.length]]);
  const crosses = edges.some((edge, index) =>
    edges.slice(index + 2, index ? undefined : -1).some((other) => meet(edge, other)),
  );
  return crosses ? "The outline crosses itself. Drag its corners until it does not." : "";
}

export function nameFault(name) {
  if (!name.trim()) return "It needs a name.";
  return /[\p{C}\p{Z}]/u.test(name.replaceAll(" ", "")) ? "The name has an invisible character." : "";
}

const isUpright = ([[x0, y0], [x1, y1]]) => Math.abs(y1 - y0) >= Math.abs(x1 - x0) - 1e-9;

export const waysOf = (line) => (isUpright(line) ? ["left", "right"] : ["up", "down"]);

/** Whether the first of its ways leads to the left of someone who walks from its first point to its second. */
export const isTurned = (line) => (isUpright(line) ? line[1][1] < line[0][1] : line[1][0] > line[0][0]);

/** At a right angle to the line on the screen, of length 1, and pointing the second of its ways. */
export function normalOf(line, aspect) {
  const [x, y] = [line[1][1] - line[0][1], aspect * (line[0][0] - line[1][0])];
  const length = Math.hypot(x, y) * (isTurned(line) ? -1 : 1);
  return [x / length, y / length];
}

const side = ([ax, ay], [bx, by], [x, y]) => Math.sign(Number((bx - ax) * (y - ay) - (by - ay) * (x - ax)));

function meet([a, b], [c, d]) {
  const span = (p, q, axis) => (p[axis] < q[axis] ? [p[axis], q[axis]] : [q[axis], p[axis]]);
  const overlap = (axis) => span(a, b, axis)[1] >= span(c, d, axis)[0] && span(c, d, axis)[1] >= span(a, b, axis)[0];
  return side(a, b, c) * side(a, b, d) <= 0 && side(c, d, a) * side(c, d, b) <= 0 && overlap(0) && overlap(1);
}
