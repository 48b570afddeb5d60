"""Fit the bacterial COI model on the tuning split: python -m scripts.training.bacterial_coi DATA"""

import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, cross_val_predict

from placer.classify.bacterial_coi import MIN_HOMOLOGY_SCORE, find_coi_segment, translate_kmers
from placer.models.bacterial_coi import (
    BACTERIAL,
    HOMOLOGY,
    STOP_KMER,
    UNKNOWN_KMER,
    BacterialCoiModel,
    save_bacterial_coi_model,
)
from placer.sequence.encoding import reverse_complement
from scripts.benchmarks.usage import create_parser
from scripts.contaminants import (
    BacterialCoi,
    get_organism_group,
    load_bacterial_coi,
    substitute_bases,
)
from scripts.dataset import Record, load_records
from scripts.training.cases import Random, sample_items, sample_log_uniform

FRAGMENT_LENGTH_RANGE = (90, 900)
FRAGMENT_COUNTS = {
    "Wolbachia": 1500,
    "consensus": 3000,
    "marine": 1500,
    "animals": 6000,
    "fungi": 1500,
    "plants": 1000,
    "protists": 3500,
}
"""The training fragments of each source. Protists' COI is the most like that of bacteria."""
OTHER_GENE_FRAGMENT_COUNT = 4000
"""Fragments from anywhere in a mitogenome, whose best segment is a chance match."""
UNSEEN_KMER_PROBABILITY = 0.5
"""The prior probability that a k-mer of a new COI sequence is not drawn from the known ones."""
STOP_CODON_WEIGHT = -6.0
"""The homology weight of a stop codon. It is finite, so that a sequencing error ends no segment."""
MIN_TRAINING_HOMOLOGY = 40.0
"""A sequence with a lower homology score is not used as an example of COI."""
REGULARIZATION = 0.002
MIN_STORED_WEIGHT = 0.005
"""Smaller regression weights are dropped, to keep the model file small."""
FALSE_POSITIVE_RATE = 0.0025
"""The cross-validated fraction of mitochondrial COI fragments above the threshold."""
FOLD_COUNT = 4


class Example(NamedTuple):
    sequence: bytes
    is_bacterial: bool
    group: str
    """Examples of one group are in the same fold."""


def extract_segment_kmers(sequence: bytes, model: BacterialCoiModel) -> NDArray[np.int32]:
    """Return the k-mer indices of the best COI segment of ``sequence``."""
    _, _, strand, start, end = find_coi_segment(sequence, model)
    return translate_kmers(np.frombuffer(sequence, np.uint8))[strand, start:end:3]


def list_reading_frames(sequence: bytes) -> list[NDArray[np.int32]]:
    """Return the k-mer indices of each of the six reading frames of ``sequence``."""
    kmers = translate_kmers(np.frombuffer(sequence, np.uint8))
    return [strand[frame::3] for strand in kmers for frame in range(3)]


def fit_homology_weights(
    bacteria: Sequence[BacterialCoi], background: Sequence[bytes]
) -> BacterialCoiModel:
    """Return a model with only the HOMOLOGY weights, against all frames of ``background``.

    Wolbachia is AT-rich, so its coding frame is the one without stop codons. Its k-mers then give
    the frame of the other ``bacteria``.
    """

    def compute_frequencies(frames: Sequence[NDArray[np.int32]]) -> NDArray[np.float64]:
        counts = np.bincount(np.concatenate(frames), minlength=UNKNOWN_KMER + 1)
        return counts / counts[:STOP_KMER].sum()

    background_frames = [
        frame for sequence in background for frame in list_reading_frames(sequence)
    ]
    expected = (compute_frequencies(background_frames) + 1 / STOP_KMER) / 2

    def build_model(frames: Sequence[NDArray[np.int32]]) -> BacterialCoiModel:
        weights = np.zeros((UNKNOWN_KMER + 1, 2), np.float32)
        ratios = compute_frequencies(frames) / expected
        weights[:, HOMOLOGY] = np.log(
            UNSEEN_KMER_PROBABILITY + (1 - UNSEEN_KMER_PROBABILITY) * ratios
        )
        weights[STOP_KMER:, HOMOLOGY] = STOP_CODON_WEIGHT, 0
        return BacterialCoiModel(weights, 0.0)

    model = build_model(
        [
            min(list_reading_frames(coi.sequence), key=lambda frame: (frame == STOP_KMER).sum())
            for coi in bacteria
            if coi.source == "Wolbachia"
        ]
    )
    for _ in range(2):
        homology = model.kmer_weights[:, HOMOLOGY]
        model = build_model(
            [
                max(list_reading_frames(coi.sequence), key=lambda frame: homology[frame].sum())
                for coi in bacteria
                if find_coi_segment(coi.sequence, model).homology_score > MIN_TRAINING_HOMOLOGY
            ]
        )
    return model


def extract_coi_region(sequence: bytes, model: BacterialCoiModel, margin: int = 60) -> bytes | None:
    """Return the COI segment of ``sequence`` with ``margin`` more bases at each end, or None."""
    _, homology_score, strand, start, end = find_coi_segment(sequence, model)
    oriented = reverse_complement(sequence) if strand else sequence
    region = oriented[max(start - margin, 0) : end + margin]
    return region if homology_score > MIN_TRAINING_HOMOLOGY else None


def sample_fragment(sequence: bytes, rng: Random) -> bytes:
    """Return a random fragment of ``sequence``, with up to 2% of its bases substituted."""
    length = min(len(sequence), int(sample_log_uniform(*FRAGMENT_LENGTH_RANGE, rng)))
    fragment = sequence[rng.integers(len(sequence) - length + 1) :][:length]
    return substitute_bases(fragment, rng.uniform(0, 0.02), rng)


def generate_examples(
    bacteria: Sequence[BacterialCoi],
    records: Sequence[Record],
    model: BacterialCoiModel,
    rng: Random,
) -> Iterator[Example]:
    """Yield fragments of ``bacteria`` and ``records``, drawn evenly from their groups or orders."""
    regions: dict[str, dict[str, list[bytes]]] = {source: {} for source in FRAGMENT_COUNTS}
    for coi in bacteria:
        if extract_coi_region(coi.sequence, model):
            regions[coi.source].setdefault(coi.group, []).append(coi.sequence)
    for record in records:
        if region := extract_coi_region(record.sequence, model):
            group = record.get_name("order") or record.accession
            regions[get_organism_group(record)].setdefault(group, []).append(region)
    bacterial_sources = {coi.source for coi in bacteria}
    for source, count in FRAGMENT_COUNTS.items():
        groups = [*regions[source].items()]
        for index in rng.integers(len(groups), size=count):
            group, sequences = groups[index]
            fragment = sample_fragment(sequences[rng.integers(len(sequences))], rng)
            yield Example(fragment, source in bacterial_sources, group)
    for index in rng.integers(len(records), size=OTHER_GENE_FRAGMENT_COUNT):
        record = records[index]
        yield Example(
            sample_fragment(record.sequence, rng),
            False,
            record.get_name("order") or record.accession,
        )


def fit_bacterial_coi_model(
    bacteria: Sequence[BacterialCoi], records: Sequence[Record]
) -> BacterialCoiModel:
    """Return the model that separates ``bacteria`` from the mitogenomes in ``records``."""
    rng = np.random.default_rng(0)
    background = [record.sequence[:20_000] for record in sample_items(records, 200, rng)]
    model = fit_homology_weights(bacteria, background)
    examples = [
        example
        for example in generate_examples(bacteria, records, model, rng)
        if find_coi_segment(example.sequence, model).homology_score >= MIN_HOMOLOGY_SCORE
    ]
    kmer_lists = [extract_segment_kmers(example.sequence, model) for example in examples]
    vocabulary, columns = np.unique(np.concatenate(kmer_lists), return_inverse=True)
    offsets = np.cumsum([0, *map(len, kmer_lists)])
    counts = csr_array(((vocabulary < STOP_KMER)[columns] * 1.0, columns, offsets))
    labels = np.array([example.is_bacterial for example in examples])
    groups = [zlib.crc32(example.group.encode()) for example in examples]
    regression = LogisticRegression(alpha=REGULARIZATION, max_iter=300)
    held_out_log_odds = cross_val_predict(
        regression,
        counts,
        labels,
        groups=groups,
        cv=GroupKFold(FOLD_COUNT),
        method="decision_function",
    )
    threshold = np.quantile(held_out_log_odds[~labels], 1 - FALSE_POSITIVE_RATE)
    print(
        f"Bacterial COI: held-out recall {(held_out_log_odds[labels] > threshold).mean():.1%}"
        f" at log odds {threshold:.2f}"
    )
    weights = regression.fit(counts, labels).coef_[0]
    model.kmer_weights[vocabulary, BACTERIAL] = weights * (abs(weights) >= MIN_STORED_WEIGHT)
    return model._replace(intercept=regression.intercept_[0] - threshold)


def fit_bacterial_coi(data_directory: Path, records: Sequence[Record]) -> None:
    """Fit the model on the tuning split, with ``records`` as mitogenomes, and save it."""
    bacteria = [coi for coi in load_bacterial_coi(data_directory) if coi.is_tuning]
    tuning = [record for record in records if record.is_tuning and record.is_evaluable]
    save_bacterial_coi_model(fit_bacterial_coi_model(bacteria, tuning))


if __name__ == "__main__":
    directory = create_parser(__doc__).parse_args().data
    fit_bacterial_coi(directory, load_records(directory))
