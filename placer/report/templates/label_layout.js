// Positions the labels of a map, so that they hide as few points as possible.
const LABEL_DIRECTION_COUNT = 16;
const LABEL_STEP_PIXELS = 16;
const MAX_LABEL_STEPS = 30;
const GRID_CELL_PIXELS = 4;
/** The costs of covering a point, in steps of distance: a label moves this far to avoid it. */
const [POINT_COST, MAX_POINTS_COST, RING_COST] = [4, 10, 30];

/** Return whether the rectangles `a` and `b`, each {x, y, width, height}, overlap. */
const hasOverlap = (a, b) => a.x < b.x + b.width && b.x < a.x + a.width && a.y < b.y + b.height && b.y < a.y + a.height;

/**
 * Return a function that counts, in constant time, the grid cells with one of `positions` near a box.
 * @param {Object} frame The rectangle that contains the positions and the boxes.
 * @param {number[][]} positions Each is [x, y] in pixels.
 * @param {number} margin How far outside the box a position still counts, in pixels.
 */
function createCellCounter(frame, positions, margin) {
  const toCell = (pixels, size) => Math.floor(clamp(pixels, 0, size) / GRID_CELL_PIXELS);
  const [getColumn, getRow] = [(x) => toCell(x - frame.x, frame.width), (y) => toCell(y - frame.y, frame.height)];
  const stride = getColumn(Infinity) + 2;
  // A summed-area table, with a first row and a first column of zeros.
  const sums = new Int32Array(stride * (getRow(Infinity) + 2));
  for (const [x, y] of positions) sums[(getRow(y) + 1) * stride + getColumn(x) + 1] = 1;
  for (let index = stride; index < sums.length; index++)
    if (index % stride) sums[index] += sums[index - 1] + sums[index - stride] - sums[index - stride - 1];
  return ({ x, y, width, height }) => {
    const [left, right] = [getColumn(x - margin), getColumn(x + width + margin) + 1];
    const [top, bottom] = [getRow(y - margin) * stride, (getRow(y + height + margin) + 1) * stride];
    return sums[bottom + right] - sums[bottom + left] - sums[top + right] + sums[top + left];
  };
}

/** Allocates label boxes within a frame. Boxes never overlap each other or a labelled marker. */
class LabelLayout {
  /** `markers` are the [x, y] of the labelled points, `rings` of the highlighted ones, and `points` of all. */
  constructor(frame, markers, rings, points) {
    this.frame = frame;
    this.occupiedBoxes = markers.map(([x, y]) => ({ x: x - 9, y: y - 9, width: 18, height: 18 }));
    this.countRings = createCellCounter(frame, rings, 7);
    this.countPoints = createCellCounter(frame, points, 4);
  }

  /** Reserve and return the cheapest free box of `width` pixels for the point (`x`, `y`), or null. */
  allocateBox(x, y, width) {
    const { frame } = this;
    let [bestBox, bestCost] = [null, Infinity];
    for (let step = 1; step <= MAX_LABEL_STEPS && step < bestCost; step++) {
      for (let direction = 0; direction < LABEL_DIRECTION_COUNT; direction++) {
        const angle = ((direction - 2) * 2 * Math.PI) / LABEL_DIRECTION_COUNT; // upper right first
        const [dx, dy] = [Math.cos(angle), Math.sin(angle)].map((factor) => factor * step * LABEL_STEP_PIXELS);
        // On a narrow map a label may fit on neither side of its point, so it slides along the frame.
        const box = {
          x: clamp(x + dx - (dx < 0 ? width : 0), frame.x, frame.x + frame.width - width),
          y: clamp(y + dy - LINE_HEIGHT / 2, frame.y, frame.y + frame.height - LINE_HEIGHT),
          width,
          height: LINE_HEIGHT,
        };
        const pointsCost = Math.min(MAX_POINTS_COST, POINT_COST * this.countPoints(box));
        const cost = step + pointsCost + (this.countRings(box) ? RING_COST : 0);
        if (cost < bestCost && !this.occupiedBoxes.some((other) => hasOverlap(box, other)))
          [bestBox, bestCost] = [box, cost];
      }
    }
    if (bestBox) this.occupiedBoxes.push(bestBox);
    return bestBox;
  }
}
