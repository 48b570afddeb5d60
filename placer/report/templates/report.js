// The report page: navigation between queries.
const PANEL_BUILDERS = {
  species: buildSpeciesPanel,
  lineage: buildLineagePanel,
  alignment: buildAlignmentPanel,
  sample: buildSamplePanel,
  relatives: buildRelativesPanel,
  signatures: buildCgrPanel,
};
const CHART_BUILDERS = {
  mixed: buildSegmentChart,
  depth: buildDepthChart,
  genes: buildGeneChart,
  qualities: buildQualityChart,
  tree: buildTreeChart,
  distributions: buildDistributionChart,
};
const figures = Object.fromEntries(Object.keys(CHART_BUILDERS).map((id) => [id, new Figure(getElement(id))]));
/** Return the table row of query `index`. */
const getRow = (index) => entryElements[index].rows[0];
/** Show or hide the card that contains the element `id`. */
const setCardVisible = (id, isVisible) => (getElement(id).closest(".card").hidden = !isVisible);
let currentIndex;

for (const id of ["clade", "whole"]) {
  const onSelect = (point) => {
    const view = figures[id];
    const selected = point === null || point === view.selected[0] ? [] : [point];
    const genome = view.plot.genomes[point] ?? -1;
    view.updateState({ selected });
    const buildDetails = () => [
      createIdLink(genome),
      ` ${genomes.organisms[genome]} `,
      createElement("small", {}, formatLineage(genome)),
    ];
    setChildren(getElement(`${id}-selected`), selected.length && (genome < 0 ? view.getLabel(point) : buildDetails()));
  };
  figures[id] = new MapView(getElement(id), { onSelect, computeHeight: (width) => clamp(width * 0.8, 320, 460) });
}

/** Display `plot` in the figure `id`, with `query` at the map coordinates `position`. */
function showMap(id, plot, position, query) {
  const title = `On the map of ${plot.title}`;
  const view = figures[id];
  setChildren(getElement(`${id}-title`), title);
  setChildren(getElement(`${id}-caption`), plot.quality);
  setChildren(getElement(`${id}-selected`));
  const formatUnnamedGenome = (point) => `A reference genome (${view.groupByPoint[point].name})`;
  view.open(plot, {
    title: `${query.label} on the map of ${plot.title}`,
    queries: [{ position, label: query.label }],
    getLabel: (point) => (plot.genomes[point] < 0 ? formatUnnamedGenome(point) : formatGenomeName(plot.genomes[point])),
    highlighted: query.relatives.map(([genome]) => plot.genomes.indexOf(genome)).filter((point) => point >= 0),
    highlightLabel: "nearest relatives",
  });
}

/** Display the details of query `index`, or a notice if the URL names a query that does not exist. */
function showQuery(index) {
  const query = data.queries[index];
  entryElements[currentIndex]?.removeAttribute("aria-current");
  currentIndex = index;
  getElement("query").hidden = !query;
  const [requested, count] = [location.hash.slice(1), formatCount(entryElements.length, "query", "queries")];
  setChildren(
    getElement("missing"),
    !query && requested && `There is no query ${requested} in this report of ${count}.`,
  );
  updateNavigation();
  if (!query) return;
  entryElements[index].setAttribute("aria-current", true);
  getElement("query").className = query.status;
  getElement("query").classList.toggle("flagged", query.isFlagged);
  for (const note of document.querySelectorAll(".about-mixed")) note.hidden = !query.mixed.length;
  setChildren(getElement("label"), query.label);
  setChildren(getElement("copy"), "Copy link");
  setChildren(getElement("verdict"), query.verdict);
  setChildren(getElement("facts"), query.facts);
  setChildren(
    getElement("notes"),
    query.notes.map((note) => createElement("li", {}, note)),
  );
  setChildren(
    getElement("segments"),
    query.mixed.map((segment) => createElement("li", {}, segment.sentence)),
  );
  getElement("about-dssim").hidden = !findNearestWithDssim(query.relatives);
  for (const [id, buildPanel] of Object.entries(PANEL_BUILDERS))
    setCardVisible(id, setChildren(getElement(id), buildPanel(query, index)).firstChild);
  // Card widths depend on which cards are visible, so set visibility before drawing any.
  const charts = Object.entries(CHART_BUILDERS).map(([id, chart]) => [id, chart(query)]);
  for (const [id, isVisible] of [...charts, ["clade", query.clade], ["whole", query.position]])
    setCardVisible(id, isVisible);
  for (const [id, chart] of charts.filter(([, chart]) => chart)) {
    figures[id].show(chart);
    if (chart.caption) setChildren(getElement(`${id}-caption`), chart.caption);
  }
  if (query.clade) showMap("clade", data.clades[query.clade.plot], query.clade.position, query);
  if (query.position) showMap("whole", data.wholeMap, query.position, query);
}

/** Display query `index` and add a history entry, or replace the current one if `replacesHistory`. */
function navigateToQuery(index, replacesHistory = false) {
  if (index === currentIndex) return;
  history[replacesHistory ? "replaceState" : "pushState"](null, "", `#${index + 1}`);
  showQuery(index);
}

/** Return the query that is `offset` visible rows after query `index`, or undefined. */
const getAdjacentIndex = (index, offset) =>
  tableState.visibleIndices[tableState.visibleIndices.indexOf(index) + offset];

/** Enable the Previous and Next buttons as needed, and make exactly one row a tab stop. */
function updateNavigation() {
  getElement("previous").disabled = getAdjacentIndex(currentIndex, -1) === undefined;
  getElement("next").disabled = getAdjacentIndex(currentIndex, 1) === undefined;
  for (const row of table.querySelectorAll("[tabindex='0']")) row.tabIndex = -1;
  const tabStopIndex = tableState.visibleIndices.includes(currentIndex) ? currentIndex : tableState.visibleIndices[0];
  if (tabStopIndex !== undefined) getRow(tabStopIndex).tabIndex = 0;
}

/** Scroll the table so that the row of query `index` is in the middle. */
function scrollToRow(index) {
  const frame = table.parentNode;
  frame.scrollTop +=
    getRow(index).getBoundingClientRect().top - frame.getBoundingClientRect().top - frame.clientHeight / 2;
}

/** Display the query `offset` visible rows after `startIndex`, and return the index that is then selected. */
function moveSelection(startIndex, offset) {
  const index = getAdjacentIndex(startIndex, offset);
  if (index === undefined) return startIndex;
  navigateToQuery(index);
  scrollToRow(index);
  return index;
}

let isTyping = false;
/** The query that was displayed before the current search began to select others. */
let indexBeforeSearch;
tableState.onChange = (isSearch) => {
  const hasMatches = tableState.visibleIndices.length > 0;
  if (!isTyping) indexBeforeSearch = currentIndex;
  // A prefix of a search without matches may have selected an unrelated query.
  if (!hasMatches) navigateToQuery(indexBeforeSearch, true);
  getElement("no-match").hidden = hasMatches;
  if (isSearch && getElement("search").value.trim() && hasMatches) {
    const changesQuery = tableState.visibleIndices[0] !== currentIndex;
    navigateToQuery(tableState.visibleIndices[0], isTyping);
    isTyping ||= changesQuery;
  } else if (isSearch && tableState.visibleIndices.includes(currentIndex)) scrollToRow(currentIndex);
  updateNavigation();
};
getElement("search").onblur = () => (isTyping = false);
getElement("search").onkeydown = (event) => {
  if (event.key !== "ArrowDown" && event.key !== "Enter") return;
  event.preventDefault();
  table.querySelector("[tabindex='0']")?.focus();
};
entryElements.forEach((body, index) => {
  getRow(index).tabIndex = -1;
  body.onclick = () => navigateToQuery(index);
  body.onkeydown = (event) => {
    const offset = { ArrowUp: -1, ArrowDown: 1, Enter: 0, " ": 0 }[event.key];
    if (offset === undefined || event.altKey) return;
    event.preventDefault();
    getRow(moveSelection(index, offset)).focus({ preventScroll: true });
  };
});
getElement("previous").onclick = () => moveSelection(currentIndex, -1);
getElement("next").onclick = () => moveSelection(currentIndex, 1);
getElement("copy").onclick = async () => {
  const link = new URL(`#${currentIndex + 1}`, location).href;
  try {
    await navigator.clipboard.writeText(link);
    setChildren(getElement("copy"), "Copied");
  } catch {
    prompt("Copy this link:", link);
  }
};
window.onhashchange = () => {
  const index = location.hash.length > 1 ? location.hash.slice(1) - 1 : 0;
  if (entryElements[index] && !tableState.visibleIndices.includes(index)) {
    getElement("search").value = "";
    updateTable(false);
  }
  showQuery(index);
  if (entryElements[index]) scrollToRow(index);
};
window.onhashchange();
