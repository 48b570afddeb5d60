// Shared by every page. Names reach the page only as text nodes, never as markup.
const data = JSON.parse(document.getElementById("data").textContent);
const genomes = data.genomes;
/** Return the element with `id`, or null. */
const getElement = (id) => document.getElementById(id);
/** Return `value` with thousands separators. */
const formatNumber = (value) => value.toLocaleString("en-US");
/** Return `value` limited to the range from `low` to `high`. */
const clamp = (value, low, high) => Math.min(high, Math.max(low, value));

/** CGR images and pairwise distances; empty until `bulkDataLoaded` resolves. */
let bulkData = {};
const bulkDataLoaded = new Promise((resolve) => document.addEventListener("DOMContentLoaded", resolve)).then(
  () => (bulkData = JSON.parse(getElement("bulk")?.textContent ?? "{}")),
);

/**
 * Create an HTML or SVG element.
 * @param {string} tag
 * @param {Object} attributes Names that start with "on" set event handlers.
 * @param {...*} children As for `setChildren`.
 * @returns {Element}
 */
function createElement(tag, attributes = {}, ...children) {
  const node = ["svg", "g", "path", "rect", "text"].includes(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node[name] = value;
    else node.setAttribute(name, value);
  }
  return setChildren(node, children);
}

/**
 * Replace the children of `node`, and return `node`.
 * @param {Element} node
 * @param {...*} children Strings, elements or nested arrays of them. Falsy values are skipped.
 */
function setChildren(node, ...children) {
  const content = document.createDocumentFragment();
  for (const child of children.flat(Infinity)) if (child) content.append(child);
  node.replaceChildren(content);
  return node;
}

/**
 * Return the taxa of a genome, from the root down.
 * @param {number} genome An index into the arrays of `genomes`.
 * @returns {Array<{rank: string, name: string}>}
 */
function getLineage(genome) {
  const lineage = [];
  for (let node = genomes.leafNodes[genome]; node >= 0; node = genomes.parents[node]) {
    lineage.unshift({ rank: genomes.ranks[node], name: genomes.names[node] });
  }
  return lineage;
}

/** Return the ranked taxa above the species of `genome` as text, or all its taxa if under three have a rank. */
function formatLineage(genome) {
  const lineage = getLineage(genome).filter(({ rank }) => rank !== "species");
  const ranked = lineage.filter(({ rank }) => rank);
  return (ranked.length > 2 ? ranked : lineage).map(({ name }) => name).join(" › ");
}

/** Return "organism (id)" for `genome`, or the id alone if it has no organism. */
function formatGenomeName(genome) {
  const [id, organism] = [genomes.ids[genome], genomes.organisms[genome]];
  return organism ? `${organism} (${id})` : id;
}

/** Return the user-defined columns of `genome` as [heading, cell] pairs. */
const getExtraColumns = (genome) => genomes.extras[genome] ?? [];
/** Return the user-defined columns of `genome` as one line of text. */
const formatExtraColumns = (genome) =>
  getExtraColumns(genome)
    .map((column) => column.join(": "))
    .join("; ");

/** Return the id of `genome`: a link to NCBI if it has the form of an accession, otherwise a string. */
function createIdLink(genome) {
  const id = genomes.ids[genome];
  if (!genomes.isAccession[genome]) return id;
  const href = `https://www.ncbi.nlm.nih.gov/nuccore/${id}`;
  return createElement("a", { href, target: "_blank", rel: "noopener" }, id);
}

/** Return an image element for the Base64-encoded `png`, with `name` in its alternative text. */
function createCgrImage(png, name) {
  return createElement("img", { class: "cgr", src: `data:image/png;base64,${png}`, alt: `CGR of ${name}` });
}

/** Return `text` without case, accents or punctuation, padded with spaces: `Homo_sapiens` gives ` homo sapiens `. */
function normalizeText(text) {
  const unaccented = text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
  return ` ${unaccented.replace(/[^\p{L}\p{N}]+/gu, " ").trim()} `;
}

const WHOLE_WORD_TIER = 4;

/**
 * Create a function that searches `entries` and returns the matches, best first.
 * The tiers are 0: the id as typed; 1: the normalized id; 2: the first name; 3: another name;
 * 4: whole words; 5: word prefixes; 6: substrings. A word that is a tag of any entry matches only tags.
 * @param {Array<{id: string, names: string[], tags: string[]}>} entries
 * @returns {(search: string) => {index: number, tier: number}[]}
 */
function createSearch(entries) {
  const tags = new Set(entries.flatMap((entry) => entry.tags));
  let texts;
  return (search) => {
    texts ??= entries.map(({ id, names }) => `|${[id, ...names].map(normalizeText).join("|")}|`);
    const tokens = search.trim().split(/\s+/).filter(Boolean);
    const isTag = (word) => tags.has(word.toLowerCase());
    const requiredTags = tokens.filter(isTag).map((tag) => tag.toLowerCase());
    const terms = tokens.filter((word) => !isTag(word));
    const [phrase, words] = [normalizeText(terms.join(" ")), terms.map((word) => normalizeText(word).trim())];
    const getTier = (text, index) => {
      if (entries[index].id === search.trim()) return 0;
      if (!requiredTags.every((tag) => entries[index].tags.includes(tag))) return -1;
      if (!words.every((word) => text.includes(word))) return -1;
      if (text.startsWith(`|${phrase}|`)) return 1;
      if (text.startsWith(`|${phrase}|`, text.indexOf("|", 1))) return 2;
      if (text.includes(`|${phrase}|`)) return 3;
      if (words.every((word) => text.includes(` ${word} `))) return WHOLE_WORD_TIER;
      return words.every((word) => text.includes(` ${word}`)) ? 5 : 6;
    };
    return texts
      .map((text, index) => ({ index, tier: getTier(text, index) }))
      .filter(({ tier }) => tier >= 0)
      .sort((a, b) => a.tier - b.tier);
  };
}
