// The map page: search, the details of selected points, and their distance.
const MAX_LISTED_RESULTS = 30;
const POINT_MARGIN_PIXELS = 40;
/** Return the query drawn as `point`, or undefined if `point` is a reference genome. */
const getQuery = (point) => data.queries[point - genomes.ids.length];
/** Return the [x, y, z] map coordinates of `point`. */
const getPosition = (point) => getQuery(point)?.position ?? data.plot.coordinates.map((axis) => axis[point]);

/** Return the map's height for `width`, both in pixels. */
const computeHeight = (width) => (width < 600 ? width * 1.05 : clamp(innerHeight - 250, 420, width));
const view = new MapView(getElement("map"), {
  onSelect: toggleSelection,
  onVisibilityChange: runSearch,
  computeHeight,
  zoomsOnWheel: true,
});
view.open(data.plot, {
  title: data.plot.title,
  queries: data.queries,
  getLabel: formatGenomeName,
  highlightLabel: "found",
});

const searchPoints = createSearch([
  ...genomes.ids.map((id, genome) => {
    const taxa = getLineage(genome).map((taxon) => taxon.name);
    const cells = getExtraColumns(genome).map(([, cell]) => cell);
    return { id, names: [genomes.organisms[genome], data.values[genome] ?? "", ...taxa, ...cells], tags: [] };
  }),
  ...data.queries.map(({ label, names }, query) => {
    return { id: label, names: [...names, data.values[genomes.ids.length + query] ?? ""], tags: ["query"] };
  }),
]);

/**
 * Decode the DSSIM between points `a` and `b`, as written by `_encode_distances` in map_page.py.
 * @returns {Promise<?number>} Null if the page holds no distances.
 */
async function readStoredDssim(a, b) {
  const encoded = (await bulkDataLoaded).distances?.[Math.max(a, b)];
  if (!encoded) return null;
  const deflated = new Blob([Uint8Array.from(atob(encoded), (character) => character.charCodeAt(0))]);
  const inflated = new Response(deflated.stream().pipeThrough(new DecompressionStream("deflate")));
  const bytes = new Uint8Array(await inflated.arrayBuffer());
  let sum = 0;
  for (let point = 0; point <= Math.min(a, b); point++) {
    sum = (sum + bytes[point] + 256 * bytes[bytes.length / 2 + point] - 128) & 0xffff;
  }
  return sum / 1000;
}

/** Return the card with the two selected points' `dssim` (null if not stored) and map distance. */
function createDistanceCard(dssim) {
  const [from, to] = view.selected.map((point) => getPosition(point).slice(0, view.is3d ? 3 : 2));
  const mapDistance = Math.hypot(...from.map((coordinate, axis) => coordinate - to[axis])).toFixed(3);
  const missingMessage = "This page does not hold their DSSIM: a map of fewer points, without --light, does.";
  return createElement(
    "section",
    { id: "distance", class: "card" },
    dssim === null
      ? createElement("p", {}, missingMessage)
      : createElement("p", { class: "verdict" }, `DSSIM ${dssim.toFixed(3)}`),
    createElement("p", { class: "muted" }, `${mapDistance} apart on this ${view.is3d ? "3D" : "2D"} map.`),
  );
}

/** Return the card with the name, CGR image, coordinates and lineage or verdict of `point`. */
function createPointCard(point) {
  const [query, image, value] = [getQuery(point), bulkData.images?.[point], data.values[point]];
  const title = query?.label ?? (genomes.organisms[point] || genomes.ids[point]);
  return createElement(
    "section",
    { class: "card genome" },
    createElement(
      "div",
      { class: "toolbar" },
      createElement("h3", {}, title),
      createToolButton("×", "Deselect", () => closeCard(point)),
    ),
    image && createCgrImage(image, view.getLabel(point)),
    createElement("p", {}, query ? query.organism : createIdLink(point)),
    value && createElement("p", {}, `${data.plot.legend}: ${value}`),
    createElement("p", { class: "muted position" }, `At ${getPosition(point).join(", ")}`),
    image && data.hasThumbnails && createElement("p", { class: "muted" }, "CGR reduced to the density of k-mers."),
    query && createElement("p", { class: "below" }, query.verdict),
    !query &&
      [formatLineage(point), formatExtraColumns(point)].map((line) =>
        createElement("p", { class: "muted below" }, line),
      ),
  );
}

/** Display the cards of the selected points, unless the selection changes while their data loads. */
async function showSelection() {
  const { selected } = view;
  await bulkDataLoaded;
  const dssim = selected.length > 1 && (await readStoredDssim(...selected));
  if (selected !== view.selected) return;
  setChildren(getElement("selected"), selected.length > 1 && createDistanceCard(dssim), selected.map(createPointCard));
  if (selected.length) scrollAboveCards(selected[0]);
}

/** On a narrow screen, where the cards overlay the page, scroll until `point` is visible above them. */
function scrollAboveCards(point) {
  const cards = getElement("selected");
  if (getComputedStyle(cards).position !== "fixed") return;
  const y = view.svg.getBoundingClientRect().top + clamp(view.projectPoint(point)[1], 0, view.height);
  scrollBy(0, y - clamp(y, POINT_MARGIN_PIXELS, cards.getBoundingClientRect().top - POINT_MARGIN_PIXELS));
}

/** Deselect `point`, and move the focus from its card to the map. */
function closeCard(point) {
  view.svg.focus({ preventScroll: true });
  toggleSelection(point);
}

/** Select or deselect `point`, keeping the last two selected. Null clears the selection. */
function toggleSelection(point) {
  const others = view.selected.filter((other) => other !== point);
  const selected = point === null ? [] : others.length < view.selected.length ? others : [point, ...others];
  view.updateState({ selected: selected.slice(0, 2) });
  showSelection();
}

/** Select `point` and bring it into view. */
function selectAndReveal(point) {
  if (!view.selected.includes(point)) toggleSelection(point);
  view.revealPoints([point]);
  scrollAboveCards(point);
}

/** Return the button that selects `point`, which is search result number `rank`. */
function createResultButton(point, rank) {
  const onclick = () => {
    selectAndReveal(point);
    // Revealing a hidden group rebuilds the results.
    getElement("search-results").querySelectorAll("button")[rank]?.focus({ preventScroll: true });
  };
  return createElement("button", { onclick }, view.getLabel(point));
}

/** List and highlight the points that match the search box, and return the highlighted points. */
function runSearch() {
  const searchText = getElement("search").value.trim();
  const matches = searchText ? searchPoints(searchText) : [];
  // Prefer whole-word matches: `Mus` highlights that genus, not every name with that substring.
  const wholeWordMatches = matches.filter(({ tier }) => tier <= WHOLE_WORD_TIER);
  const highlighted = (wholeWordMatches.length ? wholeWordMatches : matches).map(({ index }) => index);
  const partialMatchCount = matches.length - highlighted.length;
  const hiddenCount = highlighted.filter((point) => !view.isVisible(point)).length;
  const summary =
    `${formatNumber(highlighted.length - hiddenCount)} found and highlighted` +
    (hiddenCount ? `, ${formatNumber(hiddenCount)} in hidden groups` : "") +
    (partialMatchCount ? `, and ${formatNumber(partialMatchCount)} within other words:` : ":");
  setChildren(
    getElement("search-results"),
    searchText && createElement("b", {}, matches.length ? summary : "Nothing found."),
    matches
      .slice(0, MAX_LISTED_RESULTS)
      .map(({ index }, rank) => createResultButton(index, rank)),
    matches.length > MAX_LISTED_RESULTS &&
      createElement("span", { class: "muted" }, `and ${formatNumber(matches.length - MAX_LISTED_RESULTS)} more`),
  );
  view.updateState({ highlighted, highlightLabel: `found by “${searchText}”` });
  return highlighted;
}

const dimensionButtons = [false, true].map((is3d) => {
  const onclick = () => {
    dimensionButtons.forEach((button, index) => button.setAttribute("aria-pressed", Boolean(index) === is3d));
    view.updateState({ is3d });
    showSelection();
  };
  return createElement(
    "button",
    { id: is3d ? "view-3d" : "view-2d", "aria-pressed": !is3d, onclick },
    is3d ? "3D" : "2D",
  );
});
view.tools.prepend(
  createElement("span", { class: "switch", role: "group", "aria-label": "Dimensions" }, dimensionButtons),
);
setChildren(getElement("keys"), `With the map in focus: ${KEYBOARD_HELP}`);

let searchTimeoutId;
getElement("search").oninput = () => {
  clearTimeout(searchTimeoutId);
  searchTimeoutId = setTimeout(runSearch, 150);
};
getElement("search").onkeydown = ({ key }) => {
  if (key !== "Enter") return;
  clearTimeout(searchTimeoutId);
  const points = runSearch();
  if (points.length === 1) selectAndReveal(points[0]);
  else view.revealPoints(points);
};
