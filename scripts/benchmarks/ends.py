"""Measure how often tails, primers and N change a call, and how often clean ends are trimmed.

Queries are of the reporting split. Each is classified with its species in the reference, and again
without it. A call is the deepest confident taxon together with the matched species.
"""

import random
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from time import process_time

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import placer
from placer.classify.classifier import Classifier
from placer.classify.identify import Identification, identify_sequence
from placer.classify.trimming import identify_trimmed_in_stages
from placer.search.clusters import NO_EXCLUSIONS, ExcludedReferences, build_exclusions
from placer.sequence.encoding import reverse_complement
from placer.sequence.iupac_masks import encode_masks
from placer.sequence.primers import OLIGOS
from placer.stages import run_stages
from scripts.benchmarks.accuracy.markdown import format_table
from scripts.benchmarks.names_only import sample_species
from scripts.benchmarks.usage import create_parser
from scripts.dataset import Record, build_classifier, load_records

OLIGO_BY_NAME = {oligo.name: oligo.sequence for oligo in OLIGOS}
PRIMER_PAIRS = (
    ("MiFish-U-F", "MiFish-U-R"),
    ("FishF1", "FishR1"),
    ("LCO1490", "HCO2198"),
    ("mlCOIintF", "jgHCO2198"),
    ("16Sar", "16Sbr"),
)
MAX_SITE_MISMATCHES = 4
Case = tuple[Record, bytes, tuple[str, str] | None]
"""A record, a fragment of it, and the primers that flank that fragment if it is an amplicon."""
_RNG = random.Random(0)


def draw_bases(max_length: int) -> bytes:
    return bytes(_RNG.choices(b"ACGT", k=_RNG.randint(0, max_length)))


def draw_oligo(name: str) -> bytes:
    """Return one molecule of the degenerate oligo ``name``."""
    return bytes(
        _RNG.choice([base for bit, base in enumerate(b"ACGT") if mask >> bit & 1])
        for mask in encode_masks(OLIGO_BY_NAME[name]).tolist()
    )


def extract_amplicon(sequence: bytes, primers: tuple[str, str]) -> bytes | None:
    """Return the 100 to 700 bases between the best sites of ``primers``, or None."""
    masks, starts = encode_masks(sequence), []
    forward, reverse = (OLIGO_BY_NAME[name] for name in primers)
    for site in (forward, reverse_complement(reverse)):
        counts = (sliding_window_view(masks, len(site)) & encode_masks(site) == 0).sum(axis=1)
        if counts.min() > MAX_SITE_MISMATCHES:
            return None
        starts.append(int(counts.argmin()))
    insert = sequence[starts[0] + len(forward) : starts[1]]
    return insert if 100 <= len(insert) <= 700 else None


def draw_fragment(sequence: bytes) -> bytes:
    length = min(_RNG.randint(100, 650), len(sequence))
    start = _RNG.randint(0, len(sequence) - length)
    return sequence[start : start + length]


FRAGMENT_ENDS: dict[str, Callable[[str], bytes]] = {
    "up to 60 random bases": lambda _: draw_bases(60),
    "2,000 N": lambda _: b"N" * 2000,
}
AMPLICON_ENDS: dict[str, Callable[[str], bytes]] = {
    "primers": draw_oligo,
    "primers and up to 35 random bases": lambda name: draw_bases(35) + draw_oligo(name),
    "primers and Nextera adapters": lambda name: draw_oligo("Nextera") + draw_oligo(name),
}


def get_call(identification: Identification) -> tuple[tuple[str, ...], set[int]]:
    names = tuple(call.name for call in identification.select_confident_calls())
    return names, {candidate.node for candidate in identification.species.matched}


def exclude_species(classifier: Classifier, record: Record) -> ExcludedReferences:
    tree = classifier.tree
    nodes = tree.find_by_name(record.lineage[-1].name)
    return build_exclusions(classifier.clusters, tree, nodes=nodes)


def iter_rows(title: str, classifier: Classifier, cases: Sequence[Case]) -> Iterator[list[str]]:
    """Yield, for each kind of end, the calls that are unchanged without and with trimming."""
    ends = AMPLICON_ENDS if cases[0][2] else FRAGMENT_ENDS
    for is_present in (True, False):
        counts = {name: np.zeros(2) for name in ("none", *ends)}
        trimmed_count, seconds = 0, np.zeros(2)
        for record, fragment, primers in cases:
            excluded = NO_EXCLUSIONS if is_present else exclude_species(classifier, record)
            identify_sequence(classifier, fragment, excluded)  # pages the references in
            times = [process_time()]
            untrimmed_call = get_call(identify_sequence(classifier, fragment, excluded))
            times.append(process_time())
            bare = run_stages(identify_trimmed_in_stages(classifier, fragment, excluded, None))
            seconds += np.diff([*times, process_time()])
            trimmed_count += bare.end - bare.start < len(fragment)
            expected = get_call(bare.identification)
            counts["none"] += 1, expected == untrimmed_call
            for name, draw_end in ends.items():
                first, second = map(draw_end, primers or ("", ""))
                query = first + fragment + reverse_complement(second)
                before = identify_sequence(classifier, query, excluded)
                stages = identify_trimmed_in_stages(classifier, query, excluded, None)
                after = run_stages(stages).identification
                counts[name] += get_call(before) == untrimmed_call, get_call(after) == expected
        remark = f"{trimmed_count} trimmed, CPU time x{seconds[1] / seconds[0]:.2f}"
        for name, totals in counts.items():
            yield [
                f"{title}, species {'present' if is_present else 'absent'}",
                f"{name} ({remark})" if name == "none" else name,
                str(len(cases)),
                *(f"{total / len(cases):.1%}" for total in totals),
            ]


def main(argv: list[str]) -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--db", type=Path, required=True, help="a database of the reference set")
    parser.add_argument("--species", type=int, default=200, help="the maximum per data set")
    options = parser.parse_args(argv)
    classifier = placer.open_reference(options.db).classifier
    animals = [r for r in load_records(options.data) if r.get_name("kingdom") == "Metazoa"]
    genomes = sample_species(animals, 3 * options.species)
    amplicons: list[Case] = []
    for record in genomes:
        for primers in _RNG.sample(PRIMER_PAIRS, 2):
            if insert := extract_amplicon(record.sequence, primers):
                amplicons.append((record, insert, primers))
    library = [r for r in load_records(options.data, "coi_arthropods") if not r.is_tuning][:2000]
    data_sets: list[tuple[str, Classifier, Sequence[Case]]] = [
        ("Genome fragments", classifier, [(r, draw_fragment(r.sequence), None) for r in genomes]),
        ("Amplicons", classifier, amplicons),
        (
            "COI fragments, barcode library",
            build_classifier(library, 1, calibration_mask=[False] * len(library)),
            [(r, draw_fragment(r.sequence), None) for r in sample_species(library, 2000)],
        ),
    ]
    rows = [
        row
        for title, data_classifier, cases in data_sets
        for row in iter_rows(title, data_classifier, cases[: options.species])
    ]
    header = "queries", "ends", "n", "unchanged, untrimmed", "unchanged"
    print(format_table("Ends", header, rows))
