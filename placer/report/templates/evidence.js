// The evidence for one query: its alignment, its genes and differences, and its trace qualities.
/** The columns in one block of a full alignment. */
const BLOCK_COLUMNS = 60;
/** The differing columns in one table, which must fit the width of a printed page. */
const TABLE_COLUMNS = 40;
/** The Phred score at which base calls are trusted, as in the trimming of traces. */
const CONFIDENT_PHRED = 20;

/** Return the query position of each column of `alignment`. */
function getColumnPositions({ steps }) {
  let position = 0;
  return steps.map((step) => (position += step));
}

/** Return tables of the differing columns of `alignment`, with a row for each of `labels`. */
function buildSiteTables(alignment, labels) {
  const createRow = (label, cells) => createElement("tr", {}, createElement("th", { scope: "row" }, label), cells);
  const createHeading = (position) => createElement("th", { scope: "col" }, createElement("span", {}, `${position}`));
  const createCell = (base) => createElement("td", { "data-base": base }, base);
  const positions = getColumnPositions(alignment);
  return Array.from({ length: Math.ceil(positions.length / TABLE_COLUMNS) }, (_, block) => {
    const sliceBlock = (items) => items.slice(block * TABLE_COLUMNS, (block + 1) * TABLE_COLUMNS);
    return createElement(
      "table",
      { class: "sites" },
      createRow("Position", sliceBlock(positions).map(createHeading)),
      alignment.rows.map((row, index) => createRow(labels[index], [...sliceBlock(row)].map(createCell))),
    );
  });
}

/** Return all columns of `alignment` as preformatted blocks, with a line for each of `labels`. */
function buildAlignmentBlocks(alignment, labels) {
  const positions = getColumnPositions(alignment);
  const labelWidth = 2 + Math.max(...labels.map((label) => label.length));
  const blocks = [];
  for (let start = 0; start < positions.length; start += BLOCK_COLUMNS) {
    const lines = alignment.rows.map((row, index) => labels[index].padEnd(labelWidth) + row.slice(start, start + BLOCK_COLUMNS));
    blocks.push(["".padEnd(labelWidth) + formatNumber(positions[start]), ...lines].join("\n"));
  }
  return createElement("pre", {}, blocks.join("\n\n"));
}

/** Return the records that a query is aligned to, and the columns of the alignment; or null. */
function buildAlignmentPanel({ alignment, trimmed, length }) {
  if (!alignment) return null;
  const { records, sentences, isFull } = alignment;
  const columns = [
    ["Organism", "name", 1],
    ["Differences", "number", 3],
    ["Of which gaps", "number", 4],
    ["Compared", "number", 5],
    ["Role", "", 2],
    ["Accession", "id", 0],
  ].map(([heading, cssClass, field]) => [heading, cssClass, records.map((record) => record[field])]);
  const labels = ["Query", ...records.map(([accession]) => accession)];
  const createFrame = (content) => createElement("div", { class: "scroll", tabindex: 0 }, content);
  const [start, end] = (trimmed ?? []).map(formatNumber);
  return [
    createFrame(createTable(columns)),
    trimmed && createElement("p", {}, `Bases ${start} to ${end} of ${formatNumber(length)} were compared; the rest was trimmed.`),
    sentences.slice(0, -1).map((sentence) => createElement("p", {}, sentence)),
    alignment.steps.length && createFrame((isFull ? buildAlignmentBlocks : buildSiteTables)(alignment, labels)),
    createElement("p", { class: "muted" }, sentences.at(-1)),
  ];
}

/** Return the SVG elements of `genes` on the scale `x`: the plus strand from `top`, and the minus strand below. */
function createGeneTrack(genes, x, top) {
  const hasBothStrands = new Set(genes.map((gene) => gene[3])).size > 1;
  const nodes = genes.map(([name, start, end, strand]) => {
    const [left, right] = [x(start - 1), Math.max(x(end), x(start - 1) + 1)];
    const [y, head] = [top + (hasBothStrands && strand === "-" ? 22 : 0), Math.min(5, right - left)];
    const [base, neck, tip] = strand === "+" ? [left, right - head, right] : [right, left + head, left];
    const d = `M${base} ${y}H${neck}L${tip} ${y + 9}L${neck} ${y + 18}H${base}z`;
    const title = document.createElementNS("http://www.w3.org/2000/svg", "title");
    title.textContent = `${name}, ${formatNumber(start)} to ${formatNumber(end)}, ${strand} strand`;
    const isLabelled = measureTextWidth(name, "10px") < right - left - 2;
    return [
      createElement("path", { d, fill: SKY_BLUE, stroke: BACKGROUND_COLOUR }, title),
      isLabelled && createText((left + right) / 2, y + 13, name, { ...CENTRED, "font-size": 10, fill: "#000" }),
    ];
  });
  return { nodes, height: genes.length ? (hasBothStrands ? 46 : 24) : 0 };
}

/** Return the chart of a genome's genes, and of its differences from each aligned record; or null. */
function buildGeneChart({ alignment, genes = [], length, label }) {
  if (!alignment?.windows) return null;
  const { windows, records } = alignment;
  const windowBases = length / windows[0].length;
  const maxCount = Math.max(1, ...windows.flat());
  const barHeight = 36;
  const renderScene = (width) => {
    const x = createScale(length, 8, width - 24);
    const geneTrack = createGeneTrack(genes, x, 2);
    let y = geneTrack.height;
    const tracks = windows.map((counts, index) => {
      const [accession, organism, , differenceCount] = records[index];
      const noun = differenceCount === "1" ? "difference" : "differences";
      const lines = wrapText(`${differenceCount} ${noun} from ${organism} (${accession})`, width - 8);
      const labelNodes = createTextLines(x(0), y + LINE_HEIGHT, lines);
      y += lines.length * LINE_HEIGHT + 6 + barHeight;
      const bars = counts.map((count, window) => {
        const height = count < 0 ? barHeight : count && Math.max(2, (barHeight * count) / maxCount);
        const colour = count < 0 ? GRID_COLOUR : ORANGE;
        return count && createRect(x(window * windowBases), y - height, x(windowBases) - x(0), height, colour);
      });
      return [labelNodes, bars, createStroke(`M${x(0)} ${y}H${x(length)}`, GREY)];
    });
    return { height: y + 44, nodes: [geneTrack.nodes, tracks, createBottomAxis(x, y + 4, 0, length, "Position in bases")] };
  };
  const caption =
    `Bars count the differences in windows of ${formatNumber(Math.round(windowBases))} bases, up to ${formatNumber(maxCount)}. ` +
    `Grey windows are not compared.${genes.length ? " Arrows are genes, and point along their strand." : ""}`;
  return { renderScene, caption, title: `Genes and differences along ${label}` };
}

/** Return the chart of the Phred scores of a Sanger trace, with its trimmed ends in grey; or null. */
function buildQualityChart({ qualities, trimmed, label }) {
  if (!qualities) return null;
  const [start, end] = trimmed ?? [1, qualities.length];
  const maxScore = Math.max(2 * CONFIDENT_PHRED, ...qualities);
  const renderScene = (width) => {
    const [x, y] = [createScale(qualities.length, 44, width - 24), createScale(maxScore, 110, 8)];
    const createArea = (from, to, fill) => {
      const steps = qualities.slice(from, to).map((score, index) => `V${roundToTenth(y(score))}H${roundToTenth(x(from + index + 1))}`);
      return createElement("path", { d: `M${x(from)} ${y(0)}${steps.join("")}V${y(0)}z`, fill });
    };
    const nodes = [
      createArea(0, start - 1, GREY),
      createArea(start - 1, end, SKY_BLUE),
      createArea(end, qualities.length, GREY),
      createStroke(`M${x(0)} ${y(CONFIDENT_PHRED)}H${x(qualities.length)}`, TEXT_COLOUR, { "stroke-dasharray": "3 3" }),
      computeTicks(0, maxScore, 4).map(([value, tick]) => createText(x(0) - 4, y(value) + 4, tick, { "text-anchor": "end", fill: MUTED_COLOUR })),
      createText(-60, 11, "Phred score", { ...CENTRED, transform: "rotate(-90)" }),
      createBottomAxis(x, y(0), 0, qualities.length, "Position in bases"),
    ];
    return { height: 150, nodes };
  };
  const retained = qualities.slice(start - 1, end);
  const confidentCount = retained.filter((score) => score >= CONFIDENT_PHRED).length;
  const caption =
    `${formatNumber(confidentCount)} of the ${formatNumber(retained.length)} bases used have a score of at least ` +
    `${CONFIDENT_PHRED} (dashed line).${trimmed ? " Grey bases were trimmed." : ""}`;
  return { renderScene, caption, title: `Base qualities of ${label}` };
}
