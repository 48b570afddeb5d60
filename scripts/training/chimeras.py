"""Fit the chimera model on the tuning split: python -m scripts.training.chimeras DATA

The positive cases are simulated chimeras. The negative cases are real genomes, some with simulated
assembly artifacts.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression

from placer.classify.chimera import ChimeraDetector
from placer.classify.identify import identify_sequence
from placer.models.chimera import (
    SEGMENT_FEATURE_NAMES,
    ChimeraModel,
    DetectionLimitFeatures,
    save_chimera_model,
)
from placer.models.network import Network
from placer.parallel import map_in_threads
from placer.sequence.arrays import Float64Array
from placer.sequence.encoding import BARCODE_LIMIT_BASES
from scripts.benchmarks.chimeras import DONOR_CATEGORIES
from scripts.benchmarks.usage import create_parser
from scripts.dataset import load_records
from scripts.training.cases import RecordSets
from scripts.training.chimera_cases import ChimeraCase, generate_cases
from scripts.training.networks import fit_merged_network

FALSE_POSITIVE_RATE = 0.01
"""The fraction of real genomes above the threshold. Some of them are real chimeras."""
DETECTION_LIMIT_RECALL = 0.8
"""The fraction of segments that are detected at the reported detection limit."""
L2_PENALTY = 0.3
EPOCH_COUNT = 60
DONOR_Z_SCORE_COLUMN = SEGMENT_FEATURE_NAMES.index("log_donor_z_score")


class CaseFeatures(NamedTuple):
    case: ChimeraCase
    detection_limit_features: DetectionLimitFeatures
    features: Float64Array
    """Shape (candidates, 2, features): without the donor's sister, and with it."""
    donor_fractions: Float64Array
    """The fraction of each candidate segment that really comes from a donor."""


def compute_case_features(case: ChimeraCase) -> CaseFeatures | None:
    """Return the features of every candidate segment of ``case``; None if it is not searchable."""
    identification = identify_sequence(case.reference.classifier, case.sequence, case.excluded)
    full_results = [
        result
        for result in (identification.search_result, identification.alternative_result)
        if result and result.query.sequence == case.sequence
    ]
    if not full_results or full_results[0].query.unmasked_count < BARCODE_LIMIT_BASES:
        return None
    detector = ChimeraDetector(case.reference.classifier, full_results[0])
    candidates, base_features = detector.find_candidates(detector.donor_indices)
    input_positions = full_results[0].query.canonical.compute_input_positions()
    is_donor_base = np.zeros(len(case.sequence), np.bool_)
    for start, end in case.donor_intervals:
        is_donor_base[start:end] = True
    donor_fractions = np.array(
        [
            is_donor_base[input_positions[detector.get_query_positions(candidate)]].mean()
            for candidate in candidates
        ]
    )
    feature_pairs = [
        (row, detector.compute_features_with_sister(donor_index))
        for row, donor_index in zip(base_features, candidates[:, 0], strict=True)
    ]
    features = np.array(feature_pairs).reshape(-1, 2, base_features.shape[1])
    return CaseFeatures(
        case._replace(sequence=b""),
        detector.compute_detection_limit_features(),
        features,
        donor_fractions,
    )


def fit_network(examples: Sequence[CaseFeatures]) -> Network:
    """Fit the segment network, down-weighting the ``examples`` that have many candidates."""
    tables, labels, weights = [], [], []
    for example in examples:
        is_selected = (
            example.donor_fractions > 0.6
            if example.case.donor_intervals
            else np.ones(len(example.donor_fractions), np.bool_)
        )
        count = int(is_selected.sum())
        if example.case.donor_intervals and count:  # only the best donor must be accepted
            is_selected &= (
                example.features[:, 0, DONOR_Z_SCORE_COLUMN]
                >= example.features[is_selected, 0, DONOR_Z_SCORE_COLUMN].max() - 0.1
            )
            count = int(is_selected.sum())
        tables.append(example.features[is_selected].reshape(2 * count, example.features.shape[2]))
        labels += [bool(example.case.donor_intervals)] * 2 * count
        weights += [max(count, 1) ** (-1 if example.case.donor_intervals else -0.5)] * 2 * count
    return fit_merged_network(
        np.concatenate(tables), labels, weights, l2_penalty=L2_PENALTY, epoch_count=EPOCH_COUNT
    )


def compute_best_logit(network: Network, example: CaseFeatures) -> float:
    """Return the highest log odds of ``example``; for a chimera, of its true segments only."""
    features = (
        example.features[example.donor_fractions > 0.3]
        if example.case.donor_intervals
        else example.features
    )
    return network.predict_log_odds(features[:, 1]).max(initial=-np.inf)


def is_evident_chimera(example: CaseFeatures) -> bool:
    """Return whether a real genome is certainly a chimera, as about 2% of RefSeq's are.

    A segment is five times closer to a donor than the remainder is, and within 3% of it, although
    the donor is as distant from the host there as elsewhere. Both align throughout, so it is no
    intron.
    """
    columns = dict(zip(SEGMENT_FEATURE_NAMES, example.features[:, 1].T, strict=True))
    log_ratio = columns["query_donor_log_distance_ratio"]
    log_distance = log_ratio + columns["query_donor_log_remainder_distance"]
    is_evident = (
        (log_ratio < np.log(1 / 5))
        & (log_distance < np.log(0.03))
        & (columns["log_donor_z_score"] > np.log(6))
        & (columns["host_donor_segment_coverage"] > 0.8)
        & (columns["host_donor_log_distance_ratio"] > np.log(0.85))
    )
    return bool(is_evident.any())


def remove_real_chimeras(examples: Sequence[CaseFeatures]) -> list[CaseFeatures]:
    """Return ``examples`` without those derived from a record that is evidently chimeric."""
    chimeric_ids = {
        example.case.record.id
        for example in examples
        if example.case.kind == "real" and is_evident_chimera(example)
    }
    return [example for example in examples if example.case.record.id not in chimeric_ids]


def fit_chimera_model(examples: Sequence[CaseFeatures]) -> ChimeraModel:
    """Fit the network, its threshold and the detection limit on ``examples``."""
    examples = remove_real_chimeras(examples)
    network = fit_network(examples)
    real_logits = [
        compute_best_logit(network, example) for example in examples if example.case.kind == "real"
    ]
    network.layers[-1][0, -1, 0] -= np.quantile(
        real_logits, 1 - FALSE_POSITIVE_RATE, method="higher"
    )
    # Regress detection on log segment length, and solve for the length at the target recall.
    simple_chimeras = [
        example
        for example in examples
        if example.case.kind == f"replaced: {DONOR_CATEGORIES[0].title}"
    ]
    simple_chimeras = [
        example for example in simple_chimeras if np.ptp(example.case.donor_intervals) < 1500
    ]
    design_matrix = [
        [np.log(np.ptp(example.case.donor_intervals)), 1, *example.detection_limit_features]
        for example in simple_chimeras
    ]
    is_detected = [compute_best_logit(network, example) > 0 for example in simple_chimeras]
    slope, *weights = (
        LogisticRegression(alpha=0.01, fit_intercept=False, max_iter=1000)
        .fit(design_matrix, is_detected)
        .coef_[0]
    )
    weights[0] -= np.log(DETECTION_LIMIT_RECALL / (1 - DETECTION_LIMIT_RECALL))
    return ChimeraModel(network, -np.array(weights) / slope)


def fit_chimeras(data: RecordSets, threads: int | None) -> None:
    """Fit the chimera model on the tuning split of ``data``, and replace the shipped one."""
    examples = map_in_threads(compute_case_features, generate_cases(data), threads)
    save_chimera_model(fit_chimera_model(list(filter(None, examples))))


if __name__ == "__main__":
    data_directory = create_parser(__doc__).parse_args().data
    set_names = "reference", "later", "specimens", "barcodes"
    fit_chimeras({name: load_records(data_directory, name) for name in set_names}, None)
