// Searches and sorts the table of listing.html.
const table = getElement("listing");
const entryElements = [...table.tBodies];
const searchEntries = createSearch(data.entries);

const tableState = {
  /** The indices of the visible entries, in display order. */
  visibleIndices: [...entryElements.keys()],
  sortedIndices: [...entryElements.keys()],
  /** Called after each search, with true, and after each sort. */
  onChange() {},
};

/** Display the rows that match the search box. If `isSearch`, order them by match tier first. */
function updateTable(isSearch) {
  const search = getElement("search").value;
  const tiers = new Map(searchEntries(search).map(({ index, tier }) => [index, tier]));
  tableState.visibleIndices = tableState.sortedIndices.filter((index) => tiers.has(index));
  if (isSearch && search.trim()) tableState.visibleIndices.sort((a, b) => tiers.get(a) - tiers.get(b));
  setChildren(
    table,
    table.tHead,
    tableState.visibleIndices.map((index) => entryElements[index]),
  );
  table.parentNode.scrollTop = 0;
  const isFiltered = tiers.size < entryElements.length;
  setChildren(
    getElement("match-count"),
    isFiltered && `${formatNumber(tiers.size)} of ${formatNumber(entryElements.length)} match “${search.trim()}”`,
  );
  tableState.onChange(isSearch);
}

/** Sort the table by the column of `heading`, ascending if `sign` is 1. Blank cells always go last. */
function sortByColumn(heading, sign) {
  for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const { compare } = new Intl.Collator("en", { numeric: true });
  const cells = entryElements.map((entry) => entry.rows[0].cells[heading.cellIndex]);
  const compareCells = (a, b) =>
    a.dataset.key ? a.dataset.key - b.dataset.key : compare(a.textContent, b.textContent);
  const isBlank = (index) => !cells[index].textContent;
  tableState.sortedIndices = [...entryElements.keys()].sort(
    (a, b) => isBlank(a) - isBlank(b) || sign * compareCells(cells[a], cells[b]),
  );
  updateTable(false);
}

/** Return the tab's session storage, or null if the browser blocks it. */
function getSessionStorage() {
  try {
    return sessionStorage;
  } catch {
    return null;
  }
}

const sortStorageKey = `placer sort ${location.pathname}`;
const [storedHeading, storedSign] = JSON.parse(getSessionStorage()?.getItem(sortStorageKey) ?? "[]");
for (const heading of table.tHead.rows[0].cells) {
  if (heading.textContent === storedHeading) sortByColumn(heading, storedSign);
  heading.onclick = () => {
    const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    sortByColumn(heading, sign);
    getSessionStorage()?.setItem(sortStorageKey, JSON.stringify([heading.textContent, sign]));
    heading.firstChild.focus();
  };
}
getElement("search").oninput = () => updateTable(true);
