"""Compare joint trees with those of IQ-TREE, and their CPU time with that of placement.

Each clade is a family of the reporting split. Three of its genomes are the queries: two are cut
to 3,000 bases unless --whole is given, and the third to 650. IQ-TREE (iqtree2 --fast) gets the
file of --alignment, with the model GTR+G.
"""

import random
import subprocess
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from Bio import Phylo

import placer
from placer.builder.open_database import open_reference
from placer.sequence.records import Genome
from placer.store.reference import Reference
from scripts.benchmarks.usage import create_parser
from scripts.dataset import Record, load_records

MIN_SUPPORT = 90
LONG_FRAGMENT, SHORT_FRAGMENT = slice(4_500, 7_500), slice(5_600, 6_250)


def read_splits(path: Path) -> dict[frozenset[str], float]:
    """Return the support of each non-trivial split in the Newick file at ``path``; 0 if none."""
    tree = Phylo.read(path, "newick")
    names = frozenset(tip.name for tip in tree.get_terminals())
    splits = {}
    for clade in tree.get_nonterminals():
        side = frozenset(tip.name for tip in clade.get_terminals())
        if 1 < len(side) < len(names) - 1:
            splits[names - side if min(names) in side else side] = clade.confidence or 0
    return splits


def compare_clade(
    records: Sequence[Record], reference: Reference, top: int, is_whole: bool
) -> Counter[str]:
    """Return the counts of queries and splits in the joint tree of three ``records``."""
    sequences = [record.sequence[slice(None) if is_whole else LONG_FRAGMENT] for record in records]
    sequences[2] = records[2].sequence[SHORT_FRAGMENT]
    queries = [Genome(f"q{index}", sequence) for index, sequence in enumerate(sequences)]
    placements = list(placer.place(queries, reference, top=top, threads=1))
    with TemporaryDirectory() as directory:
        tree_path, alignment_path = Path(directory, "joint.nwk"), Path(directory, "joint.fasta")
        placer.write_joint_tree(placements, tree_path, reference, threads=1)
        placer.write_alignment(placements, alignment_path, reference, threads=1)
        options = ["-m", "GTR+G", "--fast", "--keep-ident", "-T", "1", "--seed", "1", "--quiet"]
        subprocess.run(["iqtree2", "-s", alignment_path, *options], check=True)
        splits, expected = read_splits(tree_path), read_splits(Path(f"{alignment_path}.treefile"))
        newick = tree_path.read_text()
    supported = [split for split, support in splits.items() if support >= MIN_SUPPORT]
    return Counter(
        clades=1,
        queries=newick.count("_query"),
        outgroups=newick.count("_outgroup"),
        splits=len(splits),
        shared_splits=len(splits.keys() & expected.keys()),
        supported_splits=len(supported),
        shared_supported_splits=sum(split in expected for split in supported),
    )


def measure_cpu_times(records: Sequence[Record], reference: Reference) -> str:
    """Return the CPU seconds to place ``records``, and then to write each output, as text."""
    queries = [Genome(record.id, record.sequence) for record in records]
    times = {}
    for batch in (queries[:5], queries):  # the first run loads the kernels
        start = time.process_time()
        placements = list(placer.place(batch, reference, threads=1))
        times["place"] = time.process_time() - start
        for write in (placer.write_joint_tree, placer.write_report):
            with TemporaryDirectory() as directory:
                start = time.process_time()
                write(placements, Path(directory, "output"), reference, threads=1)
                times[write.__name__] = time.process_time() - start
    return ", ".join(f"{name} {seconds:.1f} s" for name, seconds in times.items())


def main(argv: list[str]) -> None:
    parser = create_parser(__doc__)
    parser.add_argument("db", type=Path, help="a database of the reference genomes")
    parser.add_argument("--clades", type=int, default=20)
    parser.add_argument("--top", type=int, default=5, help="relatives of each query in a clade")
    parser.add_argument("--timed", type=int, default=150, help="the number of timed genomes")
    parser.add_argument("--whole", action="store_true", help="give two whole genomes per clade")
    arguments = parser.parse_args(argv)
    reference, rng = open_reference(arguments.db), random.Random(0)
    if arguments.timed:
        records = rng.sample(load_records(arguments.data, "later"), arguments.timed)
        print(f"{len(records)} genomes:", measure_cpu_times(records, reference), flush=True)
    families = defaultdict(list)
    for record in load_records(arguments.data) if arguments.clades else ():
        if record.is_evaluable and not record.is_tuning and 10_000 < len(record.sequence) < 20_000:
            families[record.get_name("family")].append(record)
    names = sorted(name for name, members in families.items() if name and len(members) >= 10)
    totals, rng = Counter[str](), random.Random(0)
    for name in rng.sample(names, arguments.clades):
        totals += compare_clade(
            rng.sample(families[name], 3), reference, arguments.top, arguments.whole
        )
        print(f"Totals after {name}: {dict(totals)}", flush=True)
