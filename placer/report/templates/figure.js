// SVG drawing helpers, and the Figure class that charts and maps share.
// SVG attributes hold the light theme, which saved files use; style.css overrides them for the dark theme.
const [TEXT_COLOUR, MUTED_COLOUR, GRID_COLOUR, BACKGROUND_COLOUR] = ["#1b2430", "#59636f", "#e6eaee", "#ffffff"];
const [BLUE, SKY_BLUE, ORANGE, GREY] = ["#0072B2", "#56B4E9", "#D55E00", "#B4B9BF"];
const FONT_FAMILY = "Arial, Helvetica, sans-serif";
const LINE_HEIGHT = 15;
const PNG_SCALE = 3;
/** The printable width of A4 paper within the margins of style.css, in pixels. Letter paper is wider. */
const PRINT_WIDTH = 690;

/** Return `value` rounded to one decimal place, which keeps path data short. */
const roundToTenth = (value) => Math.round(value * 10) / 10;
/** Return an SVG text element at (`x`, `y`), with `style` as further attributes. */
const createText = (x, y, content, style = {}) =>
  createElement("text", { x: roundToTenth(x), y: roundToTenth(y), fill: TEXT_COLOUR, ...style }, content);
/** Return an unfilled SVG path with path data `d` and colour `stroke`. */
const createStroke = (d, stroke, style = {}) => createElement("path", { d, stroke, fill: "none", ...style });
/** Return an SVG rectangle of colour `fill`, with its top left corner at (`x`, `y`). */
const createRect = (x, y, width, height, fill) => createElement("rect", { x, y, width, height, fill });
const CENTRED = { "text-anchor": "middle" };

const measuringContext = document.createElement("canvas").getContext("2d");
/** Return the width of `content` in pixels. `font` gives the CSS weight and size. */
function measureTextWidth(content, font = "12px") {
  measuringContext.font = `${font} ${FONT_FAMILY}`;
  return measuringContext.measureText(content).width;
}

/** Return `content` as lines of at most `width` pixels, broken between words where possible. */
function wrapText(content, width, font) {
  const lines = [""];
  for (const word of content.match(/\S+\s*/g) ?? []) {
    for (const piece of measureTextWidth(word, font) > width ? word : [word]) {
      if (lines.at(-1) && measureTextWidth((lines.at(-1) + piece).trim(), font) > width) lines.push("");
      lines[lines.length - 1] += piece;
    }
  }
  return lines;
}

/** Return one SVG text element for each of `lines`, the first at (`x`, `y`). */
const createTextLines = (x, y, lines, style) =>
  lines.map((line, index) => createText(x, y + index * LINE_HEIGHT, line, style));

/** Return about `count` round values from `low` to `high`, as [value, label] pairs. */
function computeTicks(low, high, count) {
  const power = 10 ** Math.floor(Math.log10((high - low) / count));
  const step = power * [1, 2, 5, 10].find((multiplier) => multiplier * power * count >= high - low);
  const ticks = [];
  for (let index = Math.ceil(low / step); index * step <= high + step / 1e6; index++) {
    const label = (index * step || 0).toLocaleString("en-US", { maximumFractionDigits: 8 });
    ticks.push([index * step, label.replace("-", "−")]);
  }
  return ticks;
}

/**
 * Return the SVG elements of a horizontal axis for the values from `low` to `high`.
 * @param {(value: number) => number} x Maps a value to pixels.
 * @param {number} y The vertical position, in pixels.
 */
function createBottomAxis(x, y, low, high, title) {
  const ticks = computeTicks(low, high, clamp((x(high) - x(low)) / 65, 3, 9));
  return [
    createStroke(`M${x(low)} ${y}H${x(high)}` + ticks.map(([value]) => `M${x(value)} ${y}v4`).join(""), MUTED_COLOUR),
    ticks.map(([value, label]) => createText(x(value), y + 17, label, { ...CENTRED, fill: MUTED_COLOUR })),
    createText((x(low) + x(high)) / 2, y + 34, title, CENTRED),
  ];
}

/** For each shape, a function from a radius in pixels to path data that is relative to the centre. */
const SHAPES = {
  circle: (radius) =>
    `m${-radius} 0a${radius} ${radius} 0 1 0 ${2 * radius} 0a${radius} ${radius} 0 1 0 ${-2 * radius} 0z`,
  square: (radius) => buildPolygonPath(radius, [1.25], 4, 0.5),
  diamond: (radius) => buildPolygonPath(radius, [1.25], 4),
  cross: (radius) => buildPolygonPath(radius, [1.25, 0.55, 1.25], 12, 0.5),
  star: (radius) => buildPolygonPath(radius, [1, 0.45], 10),
};

/**
 * Return the path data of a polygon, relative to its centre.
 * @param {number} radius In pixels.
 * @param {number[]} radiusFactors Multipliers of `radius`, repeated around the vertices.
 * @param {number} vertexCount
 * @param {number} rotation Clockwise, as a fraction of the angle between two vertices.
 */
function buildPolygonPath(radius, radiusFactors, vertexCount, rotation = 0) {
  let from = [0, 0];
  const steps = Array.from({ length: vertexCount }, (_, vertex) => {
    const [angle, distance] = [
      (2 * Math.PI * (vertex + rotation)) / vertexCount,
      radius * radiusFactors[vertex % radiusFactors.length],
    ];
    const to = [roundToTenth(distance * Math.sin(angle)), roundToTenth(-distance * Math.cos(angle))];
    const step = `${roundToTenth(to[0] - from[0])} ${roundToTenth(to[1] - from[1])}`;
    from = to;
    return step;
  });
  return `m${steps.join(" ")}z`;
}

/** Return an SVG marker at (`x`, `y`): a filled shape, an outlined star of twice `radius`, or a ring. */
function createMarker(x, y, { shape, colour = TEXT_COLOUR }, radius) {
  const d = `M${roundToTenth(x)} ${roundToTenth(y)}${(SHAPES[shape] ?? SHAPES.circle)(shape === "star" ? 2 * radius : radius)}`;
  if (shape === "ring") return createStroke(d, TEXT_COLOUR);
  const edge = shape === "star" && {
    class: "star",
    stroke: colour === TEXT_COLOUR ? BACKGROUND_COLOUR : TEXT_COLOUR,
    "stroke-width": 1.3,
  };
  return createElement("path", { d, fill: colour, ...edge });
}

/** Set the view box of `svg` to `width` by `height` and its content to `nodes`, and return `svg`. */
function setSvgContent(svg, width, height, nodes) {
  svg.setAttribute("viewBox", `0 0 ${width} ${height}`);
  return setChildren(svg, createElement("g", { "font-family": FONT_FAMILY, "font-size": 12 }, nodes));
}

/** Return a toolbar button with the text `label`, and `title` as its tooltip and accessible name. */
const createToolButton = (label, title, onclick) =>
  createElement("button", { title, "aria-label": title, onclick }, label);

/** An SVG figure that redraws at the width of its container, with buttons to save it. */
class Figure {
  constructor(container) {
    this.container = container;
    this.svg = createElement("svg", { role: "img" });
    const saveButtons = ["SVG", "PNG"].map((format) =>
      createToolButton(format, `Save as ${format}`, () => this.save(format)),
    );
    this.tools = createElement("div", { class: "tools" }, createElement("span", { class: "switch" }, saveButtons));
    setChildren(container, this.tools, this.svg).classList.add("figure");
    // In the next frame, since drawing changes the height that is being observed.
    const redrawIfResized = () => this.getWidth() !== this.width && requestAnimationFrame(() => this.draw());
    new ResizeObserver(redrawIfResized).observe(container);
    for (const [type, isPrinting] of [["beforeprint", true], ["afterprint", false]])
      addEventListener(type, () => Object.assign(this, { isPrinting }).draw());
  }

  /**
   * Display a chart.
   * @param {Object} chart
   * @param {(width: number) => {height: number, nodes: Array}} chart.renderScene
   * @param {string} chart.title
   * @param {string} [chart.caption] Used in saved files only.
   * @param {() => Object[]} [chart.getLegendItems] Used in saved files only.
   */
  show({ renderScene, title, caption = "", getLegendItems = () => [] }) {
    Object.assign(this, { renderScene, title, caption, getLegendItems });
    this.svg.setAttribute("aria-label", title);
    this.draw();
  }

  /** Return the width to draw at, in pixels. On paper, a figure drawn for the screen would shrink with its text. */
  getWidth() {
    if (!this.isPrinting) return this.container.clientWidth;
    return PRINT_WIDTH / (this.container.closest(".pair")?.querySelectorAll(".card:not([hidden])").length ?? 1);
  }

  /** Render the scene at the container's width, unless the container is hidden. */
  draw() {
    if (!this.renderScene || !this.container.clientWidth) return;
    this.width = this.getWidth();
    const { height, nodes } = this.renderScene(this.width);
    this.height = height;
    setSvgContent(this.svg, this.width, height, nodes);
  }

  /** Return the current view as an SVG element, with the title above and the legend and caption below. */
  buildStandaloneSvg() {
    const { width, height } = this;
    const title = wrapText(this.title, width, "bold 14px");
    const top = title.length * LINE_HEIGHT + 8;
    let [x, y] = [0, top + height + LINE_HEIGHT];
    const legendNodes = this.getLegendItems().map((item) => {
      const indent = item.shape ? 15 : 0;
      const lines = wrapText(item.name, width - indent);
      const itemWidth = indent + measureTextWidth(item.name);
      if (x && x + itemWidth > width) [x, y] = [0, y + LINE_HEIGHT + 2];
      const nodes = [item.shape && createMarker(x + 6, y - 4, item, 4), createTextLines(x + indent, y, lines)];
      [x, y] = [x + itemWidth + 14, y + (lines.length - 1) * LINE_HEIGHT];
      return nodes;
    });
    const caption = wrapText(this.caption, width);
    const margin = 16;
    const size = { width: width + 2 * margin, height: Math.ceil(y + caption.length * LINE_HEIGHT + 8 + 2 * margin) };
    return setSvgContent(createElement("svg", size), size.width, size.height, [
      createRect(0, 0, size.width, size.height, BACKGROUND_COLOUR),
      createElement(
        "g",
        { transform: `translate(${margin} ${margin})` },
        createTextLines(0, 12, title, { "font-size": 14, "font-weight": "bold" }),
        // A nested svg element clips its content, as the figure on the page does.
        createElement("svg", { y: top, width, height }, this.svg.firstChild.cloneNode(true)),
        legendNodes,
        createTextLines(0, y + LINE_HEIGHT + 6, caption, { fill: MUTED_COLOUR }),
      ),
    ]);
  }

  /** Download the figure in `format`, which is "SVG" or "PNG". */
  async save(format) {
    // XML has no way to write the control characters that a name may hold.
    const xml = new XMLSerializer().serializeToString(this.buildStandaloneSvg()).replace(/\p{Cc}/gu, " ");
    let href = URL.createObjectURL(new Blob([xml], { type: "image/svg+xml" }));
    if (format === "PNG") {
      const image = createElement("img", { src: href });
      await image.decode();
      const canvas = createElement("canvas", { width: PNG_SCALE * image.width, height: PNG_SCALE * image.height });
      canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
      href = URL.createObjectURL(await new Promise((resolve) => canvas.toBlob(resolve)));
    }
    const name = normalizeText(this.title).trim().replaceAll(" ", "-").slice(0, 80) || "figure";
    createElement("a", { href, download: `${name}.${format.toLowerCase()}` }).click();
  }
}
