from pathlib import Path

from placer.io.lineages import get_name_at_rank
from placer.io.sequences import read_genomes
from placer.taxonomy.assign import assign_labels

STARTER_DIRECTORY = Path(__file__).parents[2] / "reference_db"


def test_starter_is_labelled_and_examples_match_their_file_names():
    starter = assign_labels(
        list(read_genomes(STARTER_DIRECTORY / "starter.fasta")), STARTER_DIRECTORY / "starter.tsv"
    )
    assert len({genome.sequence for genome in starter}) == len(starter) == 28
    assert all(get_name_at_rank(genome.lineage, "species") == genome.organism for genome in starter)
    taxa = {taxon.name for genome in starter for taxon in genome.lineage}
    present = {}
    for example in read_genomes(STARTER_DIRECTORY / "examples"):
        assert example.sequence not in {genome.sequence for genome in starter}
        genus = example.organism.split()[0]
        present[Path(example.source).stem] = (genus in taxa, example.organism in taxa)
    assert present == {
        "known_species": (True, True),
        "new_species": (True, False),
        "new_genus": (False, False),
    }
