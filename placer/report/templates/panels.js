// The panels of one query. Each builder returns the panel's content, or null if it does not apply.
/** Return `count` followed by `singular` or `plural`. */
const formatCount = (count, singular, plural) => `${formatNumber(count)} ${count === 1 ? singular : plural}`;

/** Return the first of `relatives` that has a DSSIM (a barcode has none), or undefined. */
const findNearestWithDssim = (relatives) => relatives.find((relative) => relative[3] !== "-");

/**
 * Return a table element, omitting the columns that are entirely blank.
 * @param {Array[]} columns Each is [heading, CSS class, cells].
 * @param {(row: number) => string} getRowClass
 */
function createTable(columns, getRowClass = () => "") {
  const nonBlankColumns = columns.filter(([, , cells]) => cells.some((cell) => cell && cell !== "-"));
  const rows = nonBlankColumns[0][2].map((_, row) =>
    createElement(
      "tr",
      { class: getRowClass(row) },
      nonBlankColumns.map(([, cssClass, cells]) => createElement("td", { class: cssClass }, cells[row])),
    ),
  );
  const headings = nonBlankColumns.map(([heading, cssClass]) =>
    createElement("th", { class: cssClass, scope: "col" }, heading),
  );
  return createElement(
    "table",
    {},
    createElement("thead", {}, createElement("tr", {}, headings)),
    createElement("tbody", {}, rows),
  );
}

/** Return the table of matched species and the next nearest species, or null. */
function buildSpeciesPanel({ matches, next, identical }) {
  if (!matches.length && !next && !identical) return null;
  const species = next ? [...matches, next] : matches;
  const names = species.map((match) => [
    createElement("i", {}, match.species),
    match === next && createElement("small", {}, matches.length ? " (next, not a match)" : " (nearest, not a match)"),
    match.listed === false && createElement("small", {}, " (not on the checklist)"),
  ]);
  const columns = [
    ["Species", "name", names],
    ["Identity", "number", species.map((match) => match.identity)],
    ["Confidence", "number", species.map((match) => match.confidence)],
  ];
  return [
    !matches.length && createElement("p", {}, "No named species of this reference matches."),
    species.length && createTable(columns, (row) => (row < matches.length ? "call" : "uncalled")),
    matches.length > 1 && createElement("p", { class: "muted" }, "This reference cannot tell the matches apart."),
    identical && createElement("p", {}, identical),
  ];
}

/** Return the table of a query's taxa with their confidences, or null. */
function buildLineagePanel({ lineage }) {
  if (!lineage.length) return null;
  const deepestCall = lineage.findLast((call) => call[4]);
  const hasRanks = lineage.some(([rank]) => rank && rank !== "genus" && rank !== "species");
  const firstUncalledIndex = lineage.indexOf(deepestCall) + 1;
  const firstVisibleIndex = firstUncalledIndex - (hasRanks ? 1 : 8);
  const isMinor = ([rank], index) => !rank && (index < firstVisibleIndex || index > firstUncalledIndex);
  const rows = lineage.map((call, index) => {
    const [rank, name, confidence, percent, isCalled] = call;
    const classes = [!isCalled && "uncalled", call === deepestCall && "call", isMinor(call, index) && "minor"];
    return createElement(
      "tr",
      { class: classes.filter(Boolean).join(" ") },
      createElement("td", { class: "muted" }, rank),
      createElement("td", { class: "name" }, name, !isCalled && createElement("small", {}, " (not called)")),
      createElement(
        "td",
        { class: "meter" },
        createElement("div", {}, createElement("span", { style: `width:${100 * confidence}%` })),
      ),
      createElement("td", { class: "number" }, percent),
    );
  });
  const table = createElement("table", { class: "lineage" }, rows);
  const toggle = createElement("input", { type: "checkbox", onchange: () => table.classList.toggle("all") });
  return [
    table,
    createElement("p", { class: "muted" }, "The percentage is the probability that the query belongs to the taxon."),
    lineage.some(isMinor) && createElement("label", { class: "muted" }, toggle, " Show every taxon"),
  ];
}

/** Return the table of all organisms in the read sample of `query`, or null if it is not from reads. */
function buildSamplePanel(query) {
  if (!query.support) return null;
  const sampleQueries = data.queries.filter((other) => other.support?.sample === query.support.sample);
  const createLink = (other) =>
    createElement("a", { href: `#${data.queries.indexOf(other) + 1}` }, other.support.organism);
  const getCells = (key) => sampleQueries.map((other) => other.support[key]);
  const columns = [
    ["Organism", "name", sampleQueries.map(createLink)],
    ["Reads", "number", getCells("reads")],
    ["Share", "number", getCells("share")],
    ["Depth", "number", getCells("depth")],
  ];
  return createTable(columns, (row) => (sampleQueries[row] === query ? "call" : ""));
}

/** Return the table of `relatives`, each [genome, identity, coverage, DSSIM, k-mer score], or null. */
function buildRelativesPanel({ relatives }) {
  if (!relatives.length) return null;
  const mapRelatives = (getCell) => relatives.map(([genome]) => getCell(genome));
  const buildMetricColumn = (heading, index) => [heading, "number", relatives.map((relative) => relative[index + 1])];
  const getTaxonNames = (rank) =>
    mapRelatives((genome) => getLineage(genome).find((taxon) => taxon.rank === rank)?.name);
  const buildExtraColumn = (heading) => [
    heading,
    "extra",
    mapRelatives((genome) => new Map(getExtraColumns(genome)).get(heading)),
  ];
  return createTable([
    ["Accession", "id", mapRelatives(createIdLink)],
    ["Organism", "name", mapRelatives((genome) => genomes.organisms[genome])],
    ...["Identity", "Aligned", "DSSIM", "Shared k-mers"].map(buildMetricColumn),
    ["Family", "", getTaxonNames("family")],
    ["Order", "", getTaxonNames("order")],
    ...[...new Map(mapRelatives(getExtraColumns).flat()).keys()].map(buildExtraColumn),
  ]);
}

/** Return the CGR images of query `index` and its nearest genome, and their difference, or null. */
function buildCgrPanel({ relatives, label }, index) {
  if (!data.queriesWithImages.includes(index)) return null;
  const [nearest] = findNearestWithDssim(relatives);
  const canvas = createElement("canvas", { class: "cgr", role: "img", "aria-label": "Where they differ" });
  const legend = createElement("figcaption");
  const figures = [createElement("figure"), createElement("figure"), createElement("figure", {}, canvas, legend)];
  bulkDataLoaded.then(async () => {
    const queryImage = createCgrImage(bulkData.queries[index], label);
    const relativeImage = createCgrImage(bulkData.genomes[nearest], formatGenomeName(nearest));
    setChildren(figures[0], queryImage, createElement("figcaption", {}, `★\u00a0${label}`));
    setChildren(figures[1], relativeImage, createElement("figcaption", {}, formatGenomeName(nearest)));
    await Promise.all([queryImage.decode(), relativeImage.decode()]);
    drawDifference(queryImage, relativeImage, canvas, legend);
  });
  return figures;
}

/** Colour each k-mer on `canvas` by which of the two CGR images holds it, and put the counts in `legend`. */
function drawDifference(queryImage, relativeImage, canvas, legend) {
  const side = (canvas.width = canvas.height = queryImage.naturalWidth);
  const context = canvas.getContext("2d", { willReadFrequently: true });
  const [queryPixels, relativePixels] = [queryImage, relativeImage].map((image) => {
    context.drawImage(image, 0, 0);
    return context.getImageData(0, 0, side, side);
  });
  const categories = [
    { colour: [255, 255, 255] },
    { colour: [213, 94, 0], name: "only in the query" },
    { colour: [0, 114, 178], name: "only in the relative" },
    { colour: [214, 217, 221], name: "in both" },
  ].map((category) => ({ ...category, count: 0 }));
  for (let offset = 0; offset < queryPixels.data.length; offset += 4) {
    const category = categories[(queryPixels.data[offset] < 128) + 2 * (relativePixels.data[offset] < 128)];
    category.count += 1;
    queryPixels.data.set(category.colour, offset);
  }
  context.putImageData(queryPixels, 0, 0);
  const createLegendItem = ({ colour, name, count }) =>
    createElement(
      "div",
      {},
      createElement("span", { style: `color:rgb(${colour})` }, "■"),
      ` ${formatNumber(count)} ${name}`,
    );
  setChildren(legend, categories.slice(1).map(createLegendItem));
}
