// The charts of one query, other than its maps. Each builder returns the argument of Figure.show, or null.

/** Return a function that maps the values from 0 to `maxValue` to the pixels from `left` to `right`. */
const createScale = (maxValue, left, right) => (value) =>
  left + (Math.min(value, maxValue) / maxValue) * (right - left);

/** Return the chart of a query's segments from other taxa, or null if it has none. */
function buildSegmentChart({ mixed, length, label }) {
  if (!mixed.length) return null;
  const renderScene = (width) => {
    const x = createScale(length, 8, width - 24);
    const segmentNodes = mixed.map(({ from, to }, index) => [
      createRect(x(from - 1), 18, Math.max(2, x(to) - x(from - 1)), 20, ORANGE),
      createText(x((from + to) / 2), 13, `${index + 1}`, CENTRED),
    ]);
    const queryBar = createRect(x(0), 18, x(length) - x(0), 20, SKY_BLUE);
    return { height: 80, nodes: [queryBar, segmentNodes, createBottomAxis(x, 40, 0, length, "Position in bases")] };
  };
  const getLegendItems = () =>
    mixed.map(({ sentence }, index) => ({ name: `${index + 1}. ${sentence}`, shape: "square", colour: ORANGE }));
  return { renderScene, getLegendItems, title: `Segments of ${label} from another taxon` };
}

/** Return the chart of read depth along a consensus, or null if the query has no depth profile. */
function buildDepthChart({ support, length, label }) {
  if (!support?.profile.length || !length) return null;
  const { profile } = support;
  const maxDepth = Math.max(1, ...profile);
  const renderScene = (width) => {
    const [x, y] = [createScale(length, 56, width - 24), createScale(maxDepth, 130, 8)];
    const steps = profile.map(
      (depth, index) => `V${roundToTenth(y(depth))}H${roundToTenth(x((length * (index + 1)) / profile.length))}`,
    );
    const yTicks = computeTicks(0, maxDepth, 4);
    const nodes = [
      createStroke(yTicks.map(([value]) => `M${x(0)} ${y(value)}H${x(length)}`).join(""), GRID_COLOUR),
      createElement("path", { d: `M${x(0)} ${y(0)}${steps.join("")}V${y(0)}z`, fill: SKY_BLUE }),
      yTicks.map(([value, tick]) =>
        createText(x(0) - 4, y(value) + 4, tick, { "text-anchor": "end", fill: MUTED_COLOUR }),
      ),
      createText(-70, 11, "Read depth", { ...CENTRED, transform: "rotate(-90)" }),
      createBottomAxis(x, y(0), 0, length, "Position in bases"),
    ];
    return { height: 170, nodes };
  };
  const caption = `${support.reads} reads, with a mean depth of ${support.depth}.`;
  return { renderScene, caption, title: `Read depth along the consensus of ${label}` };
}

/** For each rank: the label for one taxon, the label for all taxa of the rank, and the rank's plural. */
const PAIR_LABELS_BY_RANK = {
  species: ["Genomes of", "Genomes of any one species", "species"],
  genus: ["Species of", "Species of any one genus", "genera"],
  family: ["Genera of", "Genera of any one family", "families"],
};

/** Return box plots of DSSIM within the nearest relative's taxa, with the query's DSSIM marked, or null. */
function buildDistributionChart({ distributions, relatives, label }) {
  if (!distributions?.length) return null;
  const [nearest, , , dssim] = findNearestWithDssim(relatives);
  const renderScene = (width) => {
    const x = createScale(1, 10, width - 10);
    const headingLines = wrapText(
      `The query is at DSSIM ${dssim} from ${formatGenomeName(nearest)}.`,
      width - 10,
      "bold 12px",
    );
    let y = headingLines.length * LINE_HEIGHT + 24;
    const rows = distributions.map(({ rank, taxon, count, percentiles }) => {
      const [low, lower, median, upper, high] = percentiles.map(x);
      const [taxonLabel, rankLabel, pluralRank] = PAIR_LABELS_BY_RANK[rank];
      const sampleSize = taxon ? formatCount(count, "pair", "pairs") : `across ${formatCount(count, rank, pluralRank)}`;
      const pairLabel = taxon ? `${taxonLabel} ${taxon}` : rankLabel;
      const lines = wrapText(`${pairLabel}: median ${percentiles[2].toFixed(3)}, ${sampleSize}`, width - 10);
      const [top, middle, colour] = [y, y + lines.length * LINE_HEIGHT + 2, taxon ? SKY_BLUE : GREY];
      y = middle + 34;
      return [
        createTextLines(x(0), top, lines),
        createStroke(`M${x(0)} ${middle}H${x(1)}`, GRID_COLOUR),
        createRect(low, middle - 1, high - low, 2, colour),
        createRect(lower, middle - 7, Math.max(2, upper - lower), 14, colour),
        createRect(median - 1, middle - 9, 2, 18, taxon ? BLUE : MUTED_COLOUR),
        createMarker(x(Number(dssim)), middle, { shape: "star" }, 5),
      ];
    });
    const nodes = [
      createTextLines(x(0), 14, headingLines, { "font-weight": "bold" }),
      rows,
      createBottomAxis(x, y - 18, 0, 1, "DSSIM"),
    ];
    return { height: y + 22, nodes };
  };
  const usesOtherTaxa = distributions.some((distribution) => !distribution.taxon);
  const caption =
    "The star is the query. Boxes hold half of the distances and lines 90%." +
    (usesOtherTaxa ? " Grey: the relative's own taxon has no such pairs, so other taxa of that rank are shown." : "");
  return { renderScene, caption, title: `The distance of ${label} compared with typical distances` };
}

/** Lower bootstrap support, in percent, is not printed. */
const MIN_SHOWN_SUPPORT = 50;

/** Return the chart of a query's tree, or null. Tip 0 is the query, and tip n is `tree.names[n - 1]`. */
function buildTreeChart({ tree, label }) {
  if (!tree) return null;
  const getTips = ([, subtree]) => (Array.isArray(subtree) ? subtree.flatMap(getTips) : [subtree]);
  const getDepth = ([length, subtree]) => length + (Array.isArray(subtree) ? Math.max(...subtree.map(getDepth)) : 0);
  const getTipLabel = (tip) => (tip ? tree.names[tip - 1] : `★ ${label}`);
  const root = [0, tree.root[1]];
  const depth = Math.max(0.001, getDepth(root));
  const renderScene = (width) => {
    const maxLabelWidth = Math.max(...getTips(root).map((tip) => measureTextWidth(getTipLabel(tip), "bold 12px")));
    const labelWidth = Math.min(maxLabelWidth + 1, width * 0.66);
    const x = createScale(depth, 2, width - labelWidth - 22);
    let [top, branches, leaders] = [4, "", ""];
    const labelNodes = [];
    // Draw a branch that starts at `startDepth`, and return its y coordinate in pixels.
    const drawBranch = ([length, subtree, support], startDepth) => {
      const end = x(startDepth + length);
      let y;
      if (Array.isArray(subtree)) {
        const heights = subtree.map((branch) => drawBranch(branch, startDepth + length));
        y = (heights[0] + heights.at(-1)) / 2;
        branches += `M${end} ${heights[0]}V${heights.at(-1)}`;
        const style = { "font-size": 10, fill: MUTED_COLOUR };
        if (support >= MIN_SHOWN_SUPPORT) {
          // The background keeps the label legible where it overlaps a child branch.
          const background = createRect(end + 3, y - 4.5, measureTextWidth(`${support}`, "10px"), 9, BACKGROUND_COLOUR);
          labelNodes.push(background, createText(end + 3, y + 3.5, `${support}`, style));
        }
      } else {
        const weight = subtree ? "normal" : "bold";
        const lines = wrapText(getTipLabel(subtree), labelWidth, `${weight} 12px`);
        labelNodes.push(createTextLines(width - labelWidth, top + 12, lines, { "font-weight": weight }));
        [y, top] = [top + 8, top + lines.length * LINE_HEIGHT + 8];
        leaders += `M${end} ${y}H${x(depth) + 18}`;
      }
      branches += `M${x(startDepth)} ${y}H${end}`;
      return y;
    };
    drawBranch(root, 0);
    const [scaleBarLength, tick] = computeTicks(0, depth, 4)[1];
    const nodes = [
      createStroke(leaders, GREY, { "stroke-dasharray": "1 3" }),
      createStroke(`${branches}M${x(0)} ${top + 8}H${x(scaleBarLength)}`, TEXT_COLOUR, {
        "stroke-width": 1.4,
        "stroke-linecap": "square",
      }),
      labelNodes,
      createText(x(scaleBarLength) + 6, top + 12, `${tick} substitutions per site`, { fill: MUTED_COLOUR }),
    ];
    return { height: top + 18, nodes };
  };
  const caption =
    "Neighbour joining of Kimura two-parameter distances, rooted " +
    (tree.hasOutgroup ? `on the outgroup, ${tree.names.at(-1)}. ` : "at its midpoint. ") +
    `Numbers are bootstrap percentages of ${MIN_SHOWN_SUPPORT} or more, from 100 replicates.`;
  return { renderScene, caption, title: `Tree of ${label} and its relatives` };
}
