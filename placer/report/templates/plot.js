// A map in two or three dimensions, for mouse, touch and keyboard.
// A `point` is an index into the reference genomes followed by the queries.
const MAX_LABEL_COUNT = 60;
const MAX_ZOOM = 2000;
const MAX_PRINT_HEIGHT = 560; // in pixels; leaves room for the legend on one page
const DEPTH_LAYER_COUNT = 8; // in 3D, drawn from back to front
const MAX_POINTS_PER_PATH = 200; // browsers fill many short paths faster than one long one
const MIN_DRAG_PIXELS = 5; // a shorter movement is a click
const DEFAULT_VIEW = { zoom: 1, yaw: 0.6, pitch: 0.35 };
const KEYBOARD_HELP =
  "Arrow keys pan or rotate it, + and − zoom, 0 resets, Enter selects the central point, Escape clears.";

/** Return the dot product of the 3D vectors `a` and `b`. */
const dotProduct = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];

/** An interactive scatter plot of a distance map. */
class MapView extends Figure {
  /**
   * @param {Element} container
   * @param {Object} options
   * @param {(point: ?number) => void} options.onSelect Receives the clicked point, or null to clear.
   * @param {(width: number) => number} options.computeHeight In pixels.
   * @param {() => void} [options.onVisibilityChange] Called after a group is hidden or shown.
   * @param {boolean} [options.zoomsOnWheel] Whether the wheel zooms without the Control key.
   */
  constructor(container, { onSelect, computeHeight, onVisibilityChange, zoomsOnWheel = false }) {
    super(container);
    Object.assign(this, { onSelect, computeHeight, onVisibilityChange, zoomsOnWheel, is3d: false });
    this.tooltip = createElement("div", { class: "tooltip", hidden: "" });
    this.legend = createElement("div", { class: "legend" });
    container.append(this.tooltip, this.legend);
    const zoomButtons = [
      createToolButton("+", "Zoom in", () => this.zoomOnFocus(1.6)),
      createToolButton("−", "Zoom out", () => this.zoomOnFocus(1 / 1.6)),
      createToolButton("Reset", "Reset the view", () => this.updateState(this.getDefaultView())),
    ];
    this.tools.prepend(createElement("span", { class: "switch" }, zoomButtons));
    this.svg.setAttribute("tabindex", 0);
    this.svg.setAttribute("role", "application");
    this.svg.setAttribute("aria-description", KEYBOARD_HELP);
    this.addInputListeners();
  }

  /**
   * Display `plot` in the default view.
   * @param {Object} plot The output of `serialize_plot` in page.py.
   * @param {Object} options
   * @param {string} options.title
   * @param {Array<{position: number[], label: string}>} options.queries Drawn as stars.
   * @param {(point: number) => string} options.getLabel Names a reference genome.
   * @param {number[]} [options.highlighted] Points to draw a ring around.
   * @param {string} options.highlightLabel The legend text for those rings.
   */
  open(plot, { title, queries, getLabel, highlighted = [], highlightLabel }) {
    const genomeCount = plot.coordinates[0].length;
    const genomePositions = plot.coordinates[0].map((_, point) => plot.coordinates.map((axis) => axis[point]));
    const positions = [...genomePositions, ...queries.map((query) => query.position)];
    // Each axis is drawn from -1 to 1, after a scaling that makes room for queries outside the map.
    const ranges = [0, 1, 2].map((axis) => {
      const coordinates = [-1, 1, ...queries.map((query) => query.position[axis] ?? 0)];
      const [low, high] = [coordinates.reduce((a, b) => Math.min(a, b)), coordinates.reduce((a, b) => Math.max(a, b))];
      return { middle: (low + high) / 2, halfSpan: (high - low) / 2 };
    });
    const normalizePosition = (position) =>
      ranges.map(({ middle, halfSpan }, axis) => ((position[axis] ?? 0) - middle) / halfSpan);
    const groupByPoint = [];
    for (const group of plot.groups) for (const point of group.points) groupByPoint[point] = group;
    Object.assign(
      this,
      { plot, genomeCount, queries, ranges, normalizePosition, groupByPoint, highlighted, highlightLabel },
      this.getDefaultView(),
    );
    Object.assign(this, { points: positions.map(normalizePosition), selected: [], hiddenGroups: new Set() });
    this.getLabel = (point) => queries[point - genomeCount]?.label ?? getLabel(point);
    this.show({
      title,
      caption: plot.quality,
      renderScene: (width) => this.drawMap(width),
      getLegendItems: () => [
        { name: `${plot.legend}:` },
        ...this.listLegendItems().filter((item) => !this.hiddenGroups.has(item.group)),
      ],
    });
    this.drawLegend();
  }

  /** Return the initial zoom, rotation and centre. */
  getDefaultView() {
    return { ...DEFAULT_VIEW, centre: [0, 0, 0] };
  }

  /** Assign `state` (`is3d`, `highlighted`, `selected`, zoom, rotation or centre), and redraw in the next frame. */
  updateState(state) {
    Object.assign(this, state);
    this.zoom = clamp(this.zoom, 1, MAX_ZOOM);
    this.centre = this.centre.map((coordinate) => clamp(coordinate, -1, 1));
    this.pitch = clamp(this.pitch, -Math.PI / 2, Math.PI / 2);
    if (state.highlighted) this.drawLegend();
    cancelAnimationFrame(this.animationFrameId);
    this.animationFrameId = requestAnimationFrame(() => this.draw());
  }

  /** Return the legend items: one per group, then those of the query stars and highlight rings. */
  listLegendItems() {
    const groups = this.plot.groups.map((group) => {
      const name = `${group.name} (${formatNumber(group.points.length)})`;
      return { ...group, name, group };
    });
    const queryCount = this.queries.filter((_, query) => this.isVisible(this.genomeCount + query)).length;
    const queryLabel = this.queries.length > 1 ? `queries (${formatNumber(queryCount)})` : "query";
    const markerItems = [
      queryCount && { shape: "star", name: queryLabel },
      this.highlighted.some((point) => this.isVisible(point)) && { shape: "ring", name: this.highlightLabel },
    ];
    return [...groups, ...markerItems.filter(Boolean)];
  }

  /** Rebuild the legend, in which a click hides or shows a group. */
  drawLegend() {
    const legendNodes = this.listLegendItems().map(({ group, ...item }, index) => {
      const content = [createElement("svg", { viewBox: "-8 -8 16 16" }, createMarker(0, 0, item, 4.5)), item.name];
      if (!group) return createElement("span", {}, content);
      const onclick = () => {
        if (!this.hiddenGroups.delete(group)) this.hiddenGroups.add(group);
        this.updateVisibility();
        this.legend.querySelectorAll("button")[index].focus();
      };
      return createElement(
        "button",
        { onclick, title: "Hide or show", "aria-pressed": !this.hiddenGroups.has(group) },
        content,
      );
    });
    setChildren(this.legend, createElement("b", {}, this.plot.legend), legendNodes);
  }

  /** Redraw the map and its legend after a change to `hiddenGroups`. */
  updateVisibility() {
    this.updateState({});
    this.drawLegend();
    this.onVisibilityChange?.();
  }

  // Camera and hit testing

  /** Return the plot frame, the `right` and `up` unit vectors, the scales and the projection to pixels. */
  getCamera() {
    const { width, height, is3d, zoom, centre } = this;
    const frame = is3d
      ? { x: 0, y: 0, width: width, height: height }
      : { x: 56, y: 4, width: width - 64, height: height - 44 };
    const [yaw, pitch] = is3d ? [this.yaw, this.pitch] : [0, 0];
    const [cosYaw, sinYaw, cosPitch, sinPitch] = [Math.cos(yaw), Math.sin(yaw), Math.cos(pitch), Math.sin(pitch)];
    const [right, up, forward] = [
      [cosYaw, 0, -sinYaw],
      [-sinYaw * sinPitch, cosPitch, -cosYaw * sinPitch],
      [sinYaw * cosPitch, sinPitch, cosYaw * cosPitch],
    ];
    const side = Math.min(frame.width, frame.height) / 3.6;
    const [xScale, yScale] = (is3d ? [side, side] : [frame.width / 2 - 16, frame.height / 2 - 16]).map(
      (pixels) => pixels * zoom,
    );
    const middle = [frame.x + frame.width / 2, frame.y + frame.height / 2];
    const [x, y] = [middle[0] - xScale * dotProduct(centre, right), middle[1] + yScale * dotProduct(centre, up)];
    const project = (position) => [
      x + xScale * dotProduct(position, right),
      y - yScale * dotProduct(position, up),
      dotProduct(position, forward),
    ];
    const isInFrame = ([x, y]) => hasOverlap({ x, y, width: 0, height: 0 }, frame);
    return { frame, middle, right, up, xScale, yScale, project, isInFrame };
  }

  /** Return the [x, y, depth] of `point`, with x and y in the figure's pixels. */
  projectPoint(point) {
    return this.getCamera().project(this.points[point]);
  }

  /** Return whether `point` is outside the hidden groups. A query without a value has no group. */
  isVisible(point) {
    return !this.hiddenGroups.has(this.groupByPoint[point]);
  }

  /** Move the map by `dx` and `dy` pixels. */
  pan(dx, dy) {
    const { right, up, xScale, yScale } = this.getCamera();
    this.updateState({
      centre: this.centre.map(
        (coordinate, axis) => coordinate - (dx / xScale) * right[axis] + (dy / yScale) * up[axis],
      ),
    });
  }

  /** Apply a drag of `dx` and `dy` pixels: rotate a 3D map unless `forcePan`, otherwise pan. */
  drag(dx, dy, forcePan) {
    if (forcePan || !this.is3d) this.pan(dx, dy);
    else this.updateState({ yaw: this.yaw - dx / 120, pitch: this.pitch + dy / 120 });
  }

  /** Zoom by `factor`, keeping the pixel (`x`, `y`) fixed. */
  zoomAt([x, y], factor) {
    const [{ middle }, previousZoom] = [this.getCamera(), this.zoom];
    this.updateState({ zoom: previousZoom * factor });
    const shift = 1 - this.zoom / previousZoom;
    if (factor < 1 && this.zoom === 1) this.updateState({ centre: [0, 0, 0] });
    else this.pan((x - middle[0]) * shift, (y - middle[1]) * shift);
  }

  /** Zoom by `factor`. Zooming in centres on the selected point, a single query or the most central point. */
  zoomOnFocus(factor) {
    const { middle, isInFrame } = this.getCamera();
    if (factor < 1) return this.zoomAt(middle, factor);
    const singleQuery =
      this.queries.length === 1 && isInFrame(this.projectPoint(this.genomeCount)) ? this.genomeCount : null;
    const focus = this.selected[0] ?? singleQuery ?? this.findNearestPoint(middle, Infinity);
    this.updateState({ zoom: this.zoom * factor, centre: this.points[focus] ?? this.centre });
  }

  /** Unhide the groups of `points`, and pan or zoom out if any of them is outside the frame. */
  revealPoints(points) {
    if (points.filter((point) => this.hiddenGroups.delete(this.groupByPoint[point])).length) this.updateVisibility();
    const { project, isInFrame } = this.getCamera();
    if (points.every((point) => isInFrame(project(this.points[point])))) return this.updateState({});
    this.updateState(points.length > 1 ? { zoom: 1, centre: [0, 0, 0] } : { centre: this.points[points[0]] });
  }

  /** Return the visible point nearest (`x`, `y`) within `maxDistance` pixels, or null. Queries take priority. */
  findNearestPoint([x, y], maxDistance) {
    const { project, isInFrame } = this.getCamera();
    let [nearestPoint, minDistance] = [null, maxDistance];
    for (let point = this.points.length - 1; point >= 0; point--) {
      if (point < this.genomeCount && nearestPoint >= this.genomeCount && minDistance < 10) break;
      const position = project(this.points[point]);
      const distance = Math.hypot(position[0] - x, position[1] - y);
      if (distance < minDistance && this.isVisible(point) && isInFrame(position))
        [nearestPoint, minDistance] = [point, distance];
    }
    return nearestPoint;
  }

  // Drawing

  /** Return the map's `height` and SVG `nodes` for a figure of `width` pixels. */
  drawMap(width) {
    this.height = Math.round(Math.min(this.computeHeight(width), this.isPrinting ? MAX_PRINT_HEIGHT : Infinity));
    const camera = this.getCamera();
    const positions = this.points.map(camera.project);
    const isDrawn = (point) => this.isVisible(point) && camera.isInFrame(positions[point]);
    const pointRadius = clamp(
      (this.genomeCount > 2000 ? 2 : this.genomeCount > 300 ? 3 : 4.3) * this.zoom ** 0.25,
      2,
      4.5,
    );
    const queries = this.queries.map((_, query) => this.genomeCount + query).filter(isDrawn);
    const selected = this.selected.filter(isDrawn);
    const getStarStyle = (point) => ({ shape: "star", colour: this.groupByPoint[point]?.colour });
    const createRings = (points, radius, style) =>
      this.buildPaths(points, positions, radius, "circle").map((d) => createStroke(d, TEXT_COLOUR, style));
    const link = selected.length > 1 && `M${selected.map((point) => positions[point].slice(0, 2)).join("L")}`;
    const [leaders, labels] = this.drawLabels([...new Set([...selected, ...queries])], positions, camera.frame, isDrawn);
    const nodes = [
      createElement("g", { class: "axes" }, this.is3d ? this.drawCube(camera) : this.drawAxes(camera)),
      createElement("g", { class: "points", "fill-opacity": 0.85 }, this.drawGroups(positions, isDrawn, pointRadius)),
      createElement(
        "g",
        { class: "rings" },
        createRings(this.highlighted.filter(isDrawn), pointRadius + 3, { "stroke-opacity": 0.8 }),
      ),
      link && createStroke(link, TEXT_COLOUR, { "stroke-dasharray": "2 3" }),
      leaders,
      queries.map((point) =>
        createMarker(positions[point][0], positions[point][1], getStarStyle(point), queries.length > 12 ? 4 : 5.5),
      ),
      createRings(selected, 12, { "stroke-width": 2, class: "selected" }),
      createElement("g", { class: "labels" }, labels),
    ];
    return { height: this.height, nodes };
  }

  /** Return the SVG paths of the genomes that pass `isDrawn`, at their pixel `positions`, back layer first. */
  drawGroups(positions, isDrawn, pointRadius) {
    const layers = Array.from({ length: this.is3d ? DEPTH_LAYER_COUNT : 1 }, () => []);
    const getLayer = (point) =>
      clamp(Math.floor((positions[point][2] / 3 + 0.5) * layers.length), 0, layers.length - 1);
    for (const group of [...this.plot.groups].sort((a, b) => (b.colour === GREY) - (a.colour === GREY))) {
      const pointsByLayer = layers.map(() => []);
      for (const point of group.points)
        if (point < this.genomeCount && isDrawn(point)) pointsByLayer[getLayer(point)].push(point);
      pointsByLayer.forEach((points, layer) => {
        const radius = roundToTenth(this.is3d ? pointRadius * (0.7 + (0.5 * layer) / DEPTH_LAYER_COUNT) : pointRadius);
        layers[layer].push(
          this.buildPaths(points, positions, radius, group.shape).map((d) =>
            createElement("path", { d, fill: group.colour }),
          ),
        );
      });
    }
    return layers;
  }

  /** Return path data that draws `shape` at the pixel `positions` of `points`, once per distinct pixel. */
  buildPaths(points, positions, radius, shape) {
    const [pixels, paths, outline] = [new Set(), [], SHAPES[shape](radius)];
    for (const point of points) {
      const [x, y] = positions[point];
      const previousCount = pixels.size;
      if (pixels.add(Math.round(x) * 1e4 + Math.round(y)).size === previousCount) continue;
      if (previousCount % MAX_POINTS_PER_PATH === 0) paths.push("");
      paths[paths.length - 1] += `M${roundToTenth(x)} ${roundToTenth(y)}${outline}`;
    }
    return paths;
  }

  /** Return the SVG grid and axes of a 2D map, given the result of `getCamera`. */
  drawAxes({ frame, middle, xScale, yScale, project }) {
    const [x, y] = [0, 1].map((axis) => (value) => project(this.normalizePosition([value, value]))[axis]);
    const [xRange, yRange] = [frame.width / xScale, frame.height / yScale].map((span, axis) =>
      [-span / 2, span / 2].map(
        (end) => (this.centre[axis] + end) * this.ranges[axis].halfSpan + this.ranges[axis].middle,
      ),
    );
    const yTicks = computeTicks(...yRange, clamp(frame.height / 60, 3, 9));
    const grid = [
      ...computeTicks(...xRange, clamp(frame.width / 65, 3, 9)).map(
        ([value]) => `M${x(value)} ${frame.y}v${frame.height}`,
      ),
      ...yTicks.map(([value]) => `M${frame.x} ${y(value)}h${frame.width}`),
    ];
    return [
      createStroke(grid.join(""), GRID_COLOUR),
      createStroke(`M${frame.x} ${frame.y}v${frame.height}`, MUTED_COLOUR),
      createBottomAxis(x, frame.y + frame.height, ...xRange, this.plot.axes[0]),
      yTicks.map(([value, label]) =>
        createText(frame.x - 4, y(value) + 4, label, { "text-anchor": "end", fill: MUTED_COLOUR }),
      ),
      createText(-middle[1], 11, this.plot.axes[1], { ...CENTRED, transform: "rotate(-90)" }),
    ];
  }

  /** Return the SVG cube from -1 to 1 of a 3D map, with each axis titled along its lowest or leftmost edge. */
  drawCube({ project, isInFrame }) {
    const middle = project(this.normalizePosition([0, 0, 0]));
    return this.plot.axes.map((title, axis) => {
      const edges = [
        [-1, -1],
        [-1, 1],
        [1, -1],
        [1, 1],
      ].map(
        (corner) => (coordinate) =>
          project(this.normalizePosition([...corner.slice(0, axis), coordinate, ...corner.slice(axis)])),
      );
      const buildEdgePath = (edge) => `M${edge(-1).slice(0, 2)}L${edge(1).slice(0, 2)}`;
      const getOutwardOffset = (edge) => (axis === 1 ? -edge(0)[0] : edge(0)[1]);
      const edge = edges.reduce((a, b) => (getOutwardOffset(b) > getOutwardOffset(a) ? b : a));
      const [dx, dy] = [0, 1].map((dimension) => edge(1)[dimension] - edge(-1)[dimension]);
      const angle = Math.atan2(dy, dx) + (dx > 1e-6 ? 0 : Math.PI);
      const normal = [-Math.sin(angle), Math.cos(angle)];
      const side = Math.sign(normal[0] * (edge(0)[0] - middle[0]) + normal[1] * (edge(0)[1] - middle[1]));
      const createLabel = (coordinate, content, fill) => {
        const transform = `translate(${edge(coordinate).slice(0, 2)}) rotate(${(angle * 180) / Math.PI})`;
        return isInFrame(edge(coordinate)) && createText(0, 4 + 12 * side, content, { ...CENTRED, fill, transform });
      };
      const endLabels = Math.hypot(dx, dy) > 130 && [
        createLabel(-0.93, "−1", MUTED_COLOUR),
        createLabel(0.93, "1", MUTED_COLOUR),
      ];
      return [
        createStroke(edges.map(buildEdgePath).join(""), GRID_COLOUR),
        createStroke(buildEdgePath(edge), MUTED_COLOUR),
        createLabel(0, title, TEXT_COLOUR),
        endLabels,
      ];
    });
  }

  /**
   * Return the SVG [leader lines, labels] of `points`, given every point's pixel `positions`.
   * Labels stay within `frame`, and avoid the points that pass `isDrawn`.
   */
  drawLabels(points, positions, frame, isDrawn) {
    const maxLabelCount = Math.min(MAX_LABEL_COUNT, (frame.width * frame.height) / 6000); // keeps the points visible
    const isCrowded = points.length > maxLabelCount;
    const labelledPoints = isCrowded ? points.filter((point) => this.selected.includes(point)) : points;
    const getPositions = (subset) => [...subset].filter(isDrawn).map((point) => positions[point]);
    const layout =
      labelledPoints.length &&
      new LabelLayout(frame, getPositions(points), getPositions(this.highlighted), getPositions(positions.keys()));
    const [leaders, labels] = [[], []];
    for (const point of labelledPoints) {
      const [firstLine, secondLine] = wrapText(this.getLabel(point), Math.min(340, frame.width * 0.7));
      const [label, [x, y]] = [firstLine + (secondLine ? "…" : ""), positions[point]];
      const box = layout.allocateBox(x, y, measureTextWidth(label) + 4);
      if (!box) continue;
      const leaderEnd = [clamp(x, box.x, box.x + box.width), clamp(y, box.y, box.y + box.height)];
      leaders.push(createStroke(`M${x} ${y}L${leaderEnd}`, TEXT_COLOUR, { "stroke-width": 0.7 }));
      labels.push(
        createElement("rect", { ...box, rx: 3, fill: BACKGROUND_COLOUR, opacity: 0.65 }),
        createText(box.x + 2, box.y + 11.5, label),
      );
    }
    if (isCrowded)
      labels.push(createText(frame.x + 6, frame.y + 12, "Zoom in to label the queries.", { fill: MUTED_COLOUR }));
    return [leaders, labels];
  }

  // Mouse, touch and keys

  /** Attach the pointer, wheel, keyboard and print handlers. */
  addInputListeners() {
    const { svg, tooltip } = this;
    const activePointers = new Map();
    let dragDistance = 0;
    const getEventPixel = (event) => {
      const { left, top } = svg.getBoundingClientRect();
      return [event.clientX - left, event.clientY - top];
    };
    svg.onpointerdown = (event) => {
      if (event.button) return;
      dragDistance = activePointers.size ? Infinity : 0;
      activePointers.set(event.pointerId, getEventPixel(event));
      svg.setPointerCapture(event.pointerId);
      tooltip.hidden = true;
    };
    svg.onpointermove = (event) => {
      const [to, from] = [getEventPixel(event), activePointers.get(event.pointerId)];
      if (!from) return this.updateTooltip(to);
      activePointers.set(event.pointerId, to);
      const [dx, dy] = [to[0] - from[0], to[1] - from[1]];
      dragDistance += Math.hypot(dx, dy);
      const otherPointer = [...activePointers].find(([id]) => id !== event.pointerId)?.[1];
      if (otherPointer) {
        const getPinchDistance = ([x, y]) => Math.hypot(x - otherPointer[0], y - otherPointer[1]) || 1;
        this.pan(dx / 2, dy / 2);
        this.zoomAt(
          [(to[0] + otherPointer[0]) / 2, (to[1] + otherPointer[1]) / 2],
          getPinchDistance(to) / getPinchDistance(from),
        );
      } else if (dragDistance < MIN_DRAG_PIXELS) return;
      // A vertical one-finger swipe scrolls the page, and a 2D map at zoom 1 does not pan.
      else if (event.pointerType !== "touch") this.drag(dx, dy, event.shiftKey);
      else if (Math.abs(dx) > Math.abs(dy) && (this.is3d || this.zoom > 1)) this.drag(dx, dy);
    };
    svg.onpointercancel = (event) => activePointers.delete(event.pointerId);
    svg.onpointerup = (event) => {
      if (!activePointers.delete(event.pointerId) || dragDistance >= MIN_DRAG_PIXELS) return;
      this.onSelect(this.findNearestPoint(getEventPixel(event), event.pointerType === "touch" ? 22 : 12));
    };
    svg.onpointerleave = () => (tooltip.hidden = true);
    svg.ondblclick = () => this.updateState(this.getDefaultView());
    const onWheel = (event) => {
      if (!this.zoomsOnWheel && !event.ctrlKey) return;
      event.preventDefault();
      this.zoomAt(getEventPixel(event), Math.exp(-clamp(event.deltaY * (event.deltaMode ? 40 : 1), -120, 120) / 300));
    };
    svg.addEventListener("wheel", onWheel, { passive: false });
    svg.onkeydown = (event) => {
      const createDragAction = (dx, dy) => () => this.drag(dx, dy, event.shiftKey);
      const action = {
        ArrowLeft: createDragAction(30, 0),
        ArrowRight: createDragAction(-30, 0),
        ArrowUp: createDragAction(0, 30),
        ArrowDown: createDragAction(0, -30),
        "+": () => this.zoomOnFocus(1.6),
        "=": () => this.zoomOnFocus(1.6),
        "-": () => this.zoomOnFocus(1 / 1.6),
        0: () => this.updateState(this.getDefaultView()),
        Enter: () => this.onSelect(this.findNearestPoint(this.getCamera().middle, Infinity)),
        Escape: () => this.onSelect(null),
      }[event.key];
      if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      action();
    };
  }

  /** Show the label of the point near the pixel (`x`, `y`), or hide the tooltip if there is none. */
  updateTooltip([x, y]) {
    const { tooltip, svg, container } = this;
    const point = this.findNearestPoint([x, y], 12);
    tooltip.hidden = point === null;
    svg.style.cursor = tooltip.hidden ? "" : "pointer";
    if (tooltip.hidden) return;
    setChildren(tooltip, this.getLabel(point));
    const top = svg.getBoundingClientRect().top - container.getBoundingClientRect().top;
    tooltip.style.transform = `translate(${clamp(x + 12, 0, this.width - tooltip.offsetWidth)}px, ${top + y + 16}px)`;
  }
}
