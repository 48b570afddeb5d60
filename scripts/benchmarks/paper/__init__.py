"""Reproduce Kari et al. 2015, and print the results as Markdown.

    python -m scripts.benchmarks paper DATA OUT [--ncbi] [--db DIR]

DATA/paper holds the authors' accessions.tsv and their five NAME.map.tsv. The genomes come from
DATA/reference.fasta.xz and DATA/reference.tsv, or with --ncbi are fetched into OUT/ncbi.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from numpy.typing import NDArray

from placer.builder.open_database import open_reference
from placer.errors import PlacerError
from placer.io.identifiers import strip_version
from placer.io.lineages import get_name_at_rank
from placer.io.outputs import open_text_output
from placer.io.writers import write_fasta, write_taxonomy
from placer.maps.mds import fit_map
from placer.sequence.records import Genome
from placer.store.reference import Reference
from placer.workflows.build import build_db
from placer.workflows.place import place
from scripts.benchmarks.paper import data, pictures
from scripts.benchmarks.paper.data import PublishedMap
from scripts.benchmarks.usage import create_parser

HUMAN, HAEMOPROTEUS = "NC_012920", "NC_012423"
DISCUSSED_FAMILIES = {"vertebrata": "Polypteridae", "primates": "Tarsiidae"}
_NEIGHBOUR_COUNT = 10


def compare_maps(
    paper: Path, genomes: Mapping[str, Genome], stored: Reference | None, output_directory: Path
) -> Iterator[str]:
    """Draw the five maps of ``genomes``, and yield Markdown that compares them with the paper's."""
    yield "| map | genomes | r, x axis | r, y axis | Stress-1 | variance |"
    yield "|---|---|---|---|---|---|"
    discussion = []
    for name in data.MAPS:
        published = data.read_published_map(paper, name, genomes)
        members = [genomes[accession] for accession in published.accessions]
        matrix = data.compute_distances(members, members, stored)
        layout = fit_map(matrix)
        coordinates = layout.coordinates[:, :2]
        r = correlate_axes(coordinates, published.coordinates)
        variance = f"{layout.variance_explained[:2].sum():.1%}"
        yield (
            f"| {published.title} | {len(members):,} of {published.size:,} | {abs(r[0]):.4f} | "
            f"{abs(r[1]):.4f} | {layout.stress:.3f} | {variance} |"
        )
        family = DISCUSSED_FAMILIES.get(name)
        highlighted = [
            n
            for n, g in enumerate(members)
            if family and get_name_at_rank(g.lineage, "family") == family
        ]
        discussion += [
            _format_neighbour_groups(n, highlighted, members, published, coordinates, matrix)
            for n in highlighted
        ]
        quality = f"Stress-1 {layout.stress:.3f}; {variance} of variance"
        picture = output_directory / f"paper-{name.replace('_', '-')}.png"
        pictures.draw_comparison(published, coordinates * np.sign(r), quality, highlighted, picture)
    yield (
        f"\n| genome | its group | {_NEIGHBOUR_COUNT} nearest on the authors' map "
        "| on placer's | by DSSIM |"
        "\n|---|---|---|---|---|"
    )
    yield from discussion


def correlate_axes(
    coordinates: NDArray[np.float64], published: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Return Pearson's r between ``coordinates`` and ``published`` for the x and y axes."""
    return np.array(
        [np.corrcoef(coordinates[:, axis], published[:, axis])[0, 1] for axis in (0, 1)]
    )


def _format_neighbour_groups(
    point: int,
    family: Sequence[int],
    members: Sequence[Genome],
    published: PublishedMap,
    coordinates: NDArray[np.float64],
    matrix: NDArray[np.float32],
) -> str:
    """Return a table row with the groups of the genomes nearest to ``point``.

    Genomes of its ``family`` are skipped. There is a column for each map, and one for DSSIM.
    """
    on_maps = [
        np.linalg.norm(xy - xy[point], axis=1) for xy in (published.coordinates, coordinates)
    ]
    cells = [f"*{members[point].organism}*", published.groups[point]]
    for distances in (*on_maps, matrix[point]):
        nearest = [other for other in np.argsort(distances) if other not in family][
            :_NEIGHBOUR_COUNT
        ]
        groups = Counter(published.groups[other] for other in nearest).most_common()
        cells.append(", ".join(f"{count} {group}" for group, count in groups))
    return f"| {' | '.join(cells)} |"


def compare_with_human(genomes: Mapping[str, Genome], stored: Reference | None) -> Iterator[str]:
    """Yield a Markdown table of the ``genomes`` nearest to and farthest from the human genome."""
    others = [genome for accession, genome in genomes.items() if accession != HUMAN]
    (distances,) = data.compute_distances([genomes[HUMAN]], others, stored)
    order = np.argsort(distances, kind="stable")
    yield f"\n| rank of {len(others):,} | genome | DSSIM to the human |\n|---|---|---|"
    for rank in (*range(4), *range(len(order) - 3, len(order))):
        genome = others[order[rank]]
        yield f"| {rank + 1:,} | *{genome.organism}* {genome.id} | {distances[order[rank]]:.3f} |"


def write_protists(protists: PublishedMap, genomes: Mapping[str, Genome], directory: Path) -> None:
    """Write query.fasta with Haemoproteus, and others.fasta and others.tsv with the rest."""
    others = [genomes[accession] for accession in protists.accessions if accession != HAEMOPROTEUS]
    for name, members in (("others", others), ("query", [genomes[HAEMOPROTEUS]])):
        with open_text_output(directory / f"{name}.fasta") as stream:
            for genome in members:
                write_fasta(stream, genome)
    with open_text_output(directory / "others.tsv") as stream:
        write_taxonomy(stream, others)


def place_haemoproteus(
    paper: Path, genomes: Mapping[str, Genome], output_directory: Path
) -> Iterator[str]:
    """Yield a table of Haemoproteus among the protists, by default and by the paper's method."""
    protists = data.read_published_map(paper, "protista", genomes)
    with TemporaryDirectory() as scratch:
        directory = Path(scratch)
        write_protists(protists, genomes, directory)
        others, table, query = (
            directory / "others.fasta",
            directory / "others.tsv",
            directory / "query.fasta",
        )
        build_db([others], directory / "auto", taxonomy=table)
        build_db([others], directory / "given", taxonomy=table, strand="as-given")
        reference = open_reference(directory / "auto")
        (oriented,) = place([query], reference)
        (deposited,) = place([query], directory / "given", strand="as-given", rank_by="dssim")
        (unoriented,) = place([query], reference, strand="as-given", rank_by="dssim")
        group_of = dict(zip(protists.accessions, protists.groups, strict=True))
        groups = [group_of[strip_version(id)] for id in reference.ids]
        picture = output_directory / "haemoproteus.png"
        pictures.draw_haemoproteus(reference, groups, oriented, unoriented, picture)
    yield "\n| settings | strand | nearest (DSSIM) | second (DSSIM) |\n|---|---|---|---|"
    for settings, placement in (("defaults", oriented), ("as the paper", deposited)):
        two = [f"*{n.organism}* {n.accession} ({n.dssim:.3f})" for n in placement.neighbours[:2]]
        yield f"| {settings} | {placement.strand} | {' | '.join(two)} |"
    yield f"\nVerdict by default: {oriented.verdict}"


def main(argv: Sequence[str]) -> None:
    parser = create_parser(__doc__)
    parser.add_argument("out", type=Path, help="the directory for the pictures")
    parser.add_argument("--ncbi", action="store_true", help="fetch the genomes from NCBI")
    parser.add_argument("--db", type=Path, help="copy the distances that this database holds")
    options = parser.parse_args(argv)
    paper, output_directory = options.data / "paper", options.out
    try:
        stored = open_reference(options.db) if options.db else None
        output_directory.mkdir(parents=True, exist_ok=True)
        genomes = data.load_paper_genomes(
            options.data, output_directory / "ncbi" if options.ncbi else None
        )
        if not {HUMAN, HAEMOPROTEUS} <= set(genomes):
            parser.exit(1, f"error: the genomes are missing, or lack {HUMAN} or {HAEMOPROTEUS}.\n")
        print(f"{len(genomes):,} of the paper's genomes are available.\n")
        for section in (
            compare_maps(paper, genomes, stored, output_directory),
            compare_with_human(genomes, stored),
            place_haemoproteus(paper, genomes, output_directory),
        ):
            for line in section:
                print(line, flush=True)
    except (PlacerError, OSError) as error:
        parser.exit(1, f"error: {error}\n")
