"""Refit every model in placer/models on the tuning split: python -m scripts.training DATA"""

from itertools import chain, islice, takewhile

from placer.models.taxon import PlacementModel, save_placement_model
from scripts.benchmarks.usage import create_parser, format_duration, time_call
from scripts.dataset import LIBRARY_TABLES, load_records
from scripts.training.accessions import write_accessions
from scripts.training.bacterial_coi import fit_bacterial_coi
from scripts.training.barcode_cases import generate_barcode_cases
from scripts.training.cases import (
    RecordSets,
    generate_library_cases,
    generate_novel_cases,
)
from scripts.training.chimeras import fit_chimeras
from scripts.training.contamination import fit_contamination
from scripts.training.fitting import build_taxon_example, fit_ranking, fit_taxa, map_search_results
from scripts.training.genes import fit_genes
from scripts.training.mislabels import fit_mislabels
from scripts.training.species import fit_species

RECORD_SETS = ("reference", "later", "specimens", "barcodes")


def fit_placement_model(data: RecordSets, threads: int | None) -> PlacementModel:
    """Return the ranking weights, and the taxon and absence models that are fitted with them."""
    genome_cases = takewhile(lambda case: case.kind != "unranked", generate_novel_cases(data))
    ranking_cases = chain(
        islice(genome_cases, 0, None, 3), islice(generate_barcode_cases(data), 0, None, 4)
    )
    ranking_weights = fit_ranking(ranking_cases, threads)
    cases = chain(
        generate_barcode_cases(data), generate_novel_cases(data), generate_library_cases(data)
    )
    examples = map_search_results(cases, ranking_weights, threads, build_taxon_example)
    return PlacementModel(ranking_weights, *fit_taxa(examples))


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--threads", type=int)
    options = parser.parse_args()
    directory, threads = options.data, options.threads
    data = {name: load_records(directory, name) for name in RECORD_SETS}
    all_data = data | {name: load_records(directory, name) for name in LIBRARY_TABLES}
    write_accessions(all_data)
    steps = {  # a model is fitted on the results of those before it
        "ranking and taxa": lambda: save_placement_model(fit_placement_model(all_data, threads)),
        "species": lambda: fit_species(all_data, threads),
        "genes": lambda: fit_genes(directory, data["reference"]),
        "bacterial COI": lambda: fit_bacterial_coi(directory, data["reference"]),
        "contamination": lambda: fit_contamination(directory, data["reference"], threads),
        "chimeras": lambda: fit_chimeras(data, threads),
        "mislabels": lambda: fit_mislabels(data, threads),
    }
    for name, fit_step in steps.items():
        print(f"{name}: {format_duration(time_call(fit_step))}", flush=True)


if __name__ == "__main__":
    main()
