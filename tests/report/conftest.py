"""A small simulated reference, placements constructed against it, and their pages."""

import random
import shutil
from dataclasses import replace

import numpy as np
import pytest

from placer.builder.open_database import open_reference
from placer.classify.results import Call, MixedSegment, Neighbour, Placement, Point
from placer.maps.cgr import compute_cgr
from placer.maps.dssim import compute_dssim
from placer.report.html import write_report
from placer.report.map_files import write_map
from placer.workflows.build import build_db
from placer.workflows.map import make_map
from tests.report.pages import read_pdf_pages

UNSAFE_NAME = "=<script>window.ran=1</script><b>é×$x$&amp;'\"(a:b);"
GENERA_BY_FAMILY = {
    "Sulidae": ("Morus", "Sula", "Papasula"),
    "Moraceae": ("Morus", "Ficus", "Maclura"),
}
HIGHER_TAXA_BY_FAMILY = {"Sulidae": "Metazoa\tAves", "Moraceae": "Viridiplantae\tMagnoliopsida"}


def mutate_sequence(sequence, rate, seed):
    """Return ``sequence`` with each base redrawn at random with probability ``rate``."""
    rng = random.Random(seed)
    return "".join(rng.choice("ACGT") if rng.random() < rate else base for base in sequence)


@pytest.fixture(scope="session")
def unsafe_name():
    return UNSAFE_NAME


@pytest.fixture(scope="session")
def reference(tmp_path_factory):
    """2 families x 3 genera x 2 species x 2 genomes; the second genome is named ``UNSAFE_NAME``."""
    directory = tmp_path_factory.mktemp("evolved")
    root = mutate_sequence("A" * 2000, 1, "root")
    fasta, table = [], ["id\torganism\tkingdom\tclass\tfamily\tgenus\tspecies"]
    for family, genera in GENERA_BY_FAMILY.items():
        for genus in genera:
            ancestor = mutate_sequence(mutate_sequence(root, 0.2, family), 0.06, family + genus)
            epithets = (
                ("rubra", "indica") if family + genus == "MoraceaeMorus" else ("alba", "nigra")
            )
            for species in (f"{genus} {epithet}" for epithet in epithets):
                for _ in range(2):
                    name = f"NC_{len(fasta) + 1:06}.1"
                    sequence = mutate_sequence(
                        mutate_sequence(ancestor, 0.02, family + species), 0.003, name
                    )
                    organism = UNSAFE_NAME if len(fasta) == 1 else species
                    fasta.append(f">{name}\n{sequence}\n")
                    table.append(
                        f"{name}\t{organism}\t{HIGHER_TAXA_BY_FAMILY[family]}\t{family}\t{genus}\t{species}"
                    )
    (directory / "all.fasta").write_text("".join(fasta))
    (directory / "all.tsv").write_text("\n".join(table), encoding="utf-8")
    build_db([directory / "all.fasta"], directory / "db", taxonomy=directory / "all.tsv", k=7)
    return open_reference(directory / "db")


@pytest.fixture(scope="session")
def unmapped_reference(reference):
    """The same genomes, built with --no-map."""
    directory = reference.path.with_name("unmapped")
    fasta, table = (reference.path.with_name(f"all.{suffix}") for suffix in ("fasta", "tsv"))
    build_db(fasta, directory, taxonomy=table, k=7, no_map=True)
    return open_reference(directory)


@pytest.fixture(scope="session")
def make_placement(reference):
    """A factory of placements, called to genus, for the sequence of ``row`` mutated at ``rate``."""

    def build_placement(row, name="query", rate=0.01, top=5, **changes):
        sequence = mutate_sequence(reference.sequence(row).decode(), rate, name).encode()
        distances = compute_dssim(
            compute_cgr(sequence, reference.k)[None], reference.get_images(reference.mapped)
        )[0]
        neighbours = tuple(
            Neighbour(
                *(
                    reference.ids[neighbour_row],
                    reference.organisms[neighbour_row],
                    reference.lineages[neighbour_row],
                ),
                *(
                    float(distances[neighbour_row]),
                    99.0 - index,
                    100.0,
                    1 - float(distances[neighbour_row]),
                    True,
                    neighbour_row,
                ),
            )
            for index, neighbour_row in enumerate(np.argsort(distances)[:top].tolist())
        )
        *called, species = reference.lineages[row]
        placement = Placement(
            *(name, "in/batch.fasta", 1, reference.version, "placed"),
            verdict=f"It looks like a new species of {called[-1].name}.",
            lineage=tuple(Call(*taxon, 0.99) for taxon in called),
            uncalled=(Call(*species, 0.4),),
            strand="+",
            map=Point(*reference.map.project(distances).tolist()),
            neighbours=neighbours,
            length=len(sequence),
            sequence=sequence,
        )
        return replace(placement, **changes)

    return build_placement


@pytest.fixture(scope="session")
def batch(reference, make_placement):
    """One query of each kind: plain, unsafe name, mixed, partial, unplaced and failed."""
    segment = MixedSegment(501, 1000, None, 0, "Moraceae", "family", "NC_000013.1", 99.0, 75.0)
    partial = make_placement(8, "piece", partial=True, map=None)
    return [
        make_placement(4, "plain"),
        make_placement(1, UNSAFE_NAME, notes=(UNSAFE_NAME,), source="<b>&amp;.fasta"),
        make_placement(16, "chimera", mixed=(segment,), strand="-"),
        replace(
            partial,
            neighbours=tuple(replace(neighbour, dssim=None) for neighbour in partial.neighbours),
        ),
        make_placement(
            0, "noise", 1, status="unplaced", verdict="Nothing is close.", lineage=(), uncalled=()
        ),
        Placement("empty", "in/batch.fasta", 6, reference.version, "failed", "It has no bases."),
    ]


@pytest.fixture(scope="session")
def report_path(batch, make_placement, reference, tmp_path_factory):
    """A report of 20 queries: the batch, S10, S1 to S12, a long name, and a failure."""
    names = ["S10", *(f"S{number}" for number in range(1, 13) if number != 10), "long_" * 12]
    queries = [
        *batch,
        *(make_placement(5, name) for name in names),
        replace(batch[5], query="last"),
    ]
    path = tmp_path_factory.mktemp("pages") / "report.html"
    write_report(queries, path, reference, rank_by="words", strand="as-given", min_confidence=0.9)
    return path


@pytest.fixture(scope="session")
def map_path(batch, make_placement, reference, tmp_path_factory):
    """A map page whose points 24 to 26 are queries; the last has the position of genome 20."""
    duplicate = make_placement(20, "twin", rate=0, organism="Homo sapiens")
    path = tmp_path_factory.mktemp("pages") / "map.html"
    write_map(make_map(reference, placements=[*batch[:2], duplicate]), path)
    return path


@pytest.fixture
def open_page(browser):
    """A function that opens a local page. Any other request or console error fails the test."""
    pages, problems = [], []

    def open_local_page(path, fragment="", is_mobile=False, **options):
        viewport = {"width": 390 if is_mobile else 1280, "height": 800}
        page = browser.new_page(
            viewport=viewport, has_touch=is_mobile, is_mobile=is_mobile, **options
        )
        pages.append(page)
        allowed_prefixes = (path.as_uri(), "data:", "blob:")
        page.on(
            "request",
            lambda request: (
                request.url.startswith(allowed_prefixes) or problems.append(request.url)
            ),
        )
        page.on(
            "console", lambda message: message.type == "error" and problems.append(message.text)
        )
        page.on("pageerror", lambda error: problems.append(error.stack))
        page.goto(path.as_uri() + fragment)
        return page

    yield open_local_page
    for page in pages:
        page.close()
    assert problems == []


@pytest.fixture
def read_pdf(tmp_path):
    """A function that parses PDF bytes into a list of ``PdfPage``."""
    if not shutil.which("pdftoppm"):
        pytest.skip("needs poppler's pdftoppm and pdftotext on the PATH")

    def parse_pdf(pdf):
        (tmp_path / "printed.pdf").write_bytes(pdf)
        return read_pdf_pages(tmp_path / "printed.pdf")

    return parse_pdf
