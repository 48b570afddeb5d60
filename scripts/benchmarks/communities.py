"""place on ASV tables.

  studies     each published study to a community table, with its totals checked
  uchime      the chimeras of a beetle sample, beside vsearch's UCHIME and UCHIME3
  pooled      the chimeras of the bat guano study, beside UCHIME3 on all samples and on each
  reference   joins of two references, and sound barcodes, each alone in its sample
  memory      a BIOM table of 100,000 ASVs by 500 samples

uchime and pooled need vsearch, and studies and memory need biom-format.
"""

import csv
import lzma
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path
from shlex import quote, split

import numpy as np

import placer
from placer.classify.table_chimeras import find_table_chimeras
from placer.io.count_tables import read_count_table
from placer.io.qiime import open_payload
from placer.sequence.annotations import Flag
from placer.sequence.records import Genome
from scripts.benchmarks.usage import PLACER, create_parser, measure_command

FEATURE_COUNT, SAMPLE_COUNT, DENSITY = 100_000, 500, 0.05
DISTINCT_COUNT = 4000
"""The distinct sequences among the features. Repeats are classified once, which saves minutes."""
AMPLICON = slice(340, 653)
"""The part of a full COI barcode that the Leray primers amplify."""


def read_tsv(path: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(path.read_text().splitlines(), delimiter="\t"))


def read_published_totals(path: Path, samples: list[str]) -> dict[str, int]:
    """Return the reads of ``samples`` in the table ``path``, without placer's table readers."""
    if path.suffix != ".qza":
        rows = read_tsv(path)
        return {sample: sum(int(row[sample]) for row in rows) for sample in samples}
    import biom

    with open_payload(path, (".biom",)) as stream, tempfile.TemporaryDirectory() as directory:
        (copy := Path(directory, "table.biom")).write_bytes(stream.read())
        table = biom.load_table(str(copy))
    return dict(zip(table.ids(), map(int, table.sum("sample")), strict=True))


def run_studies(data: Path, db: Path, directory: Path) -> None:
    """Print whether each study's community table has its samples' totals."""
    for *sequences, table in (
        ("beetles/9_mbc_final.fasta", "beetles/9_mbc_final_readsmap.tsv"),
        ("bat_guano/dada2.arthseqs.qza", "bat_guano/dada2.arthtable.qza"),
        ("kelp_forest/fishcard_12S_all_ASV_taxonomy_detailed.txt",),
        ("vtam/asvtable_default_taxa.tsv",),
        ("vtam/asvtable_default_taxa_test.tsv",),
    ):
        path, output = data / "amplicons" / table, directory / f"{Path(table).stem}.tsv"
        inputs = [data / "amplicons" / sequences[0], "--counts", path] if sequences else [path]
        usage = measure_command(
            *PLACER, "place", *inputs, "--db", db, "--community", output, "--threads", "1"
        )
        rows = read_tsv(output)
        samples = list(rows[0])[1:-1]
        totals = {sample: sum(int(row[sample]) for row in rows) for sample in samples}
        is_equal = totals == read_published_totals(path, samples)
        print(table, f"{len(samples)} samples, {sum(totals.values()):,} reads", is_equal, usage)


def run_uchime(data: Path, db: Path, directory: Path) -> None:
    """Print the overlap of the de novo chimeras with UCHIME's, in the denoised beetle sample."""
    forward, reverse = (data / f"amplicons/reads/beetles_T4_R{mate}.fastq.gz" for mate in (1, 2))
    for arguments in (
        f"--fastq_mergepairs {quote(str(forward))} --reverse {quote(str(reverse))} --fastaout m.fa",
        "--derep_fulllength m.fa --sizeout --relabel u --output unique.fa",
        "--cluster_unoise unique.fa --minsize 1 --sizein --sizeout --centroids asvs.fa",
        "--uchime_denovo asvs.fa --chimeras uchime.fa",
        "--uchime3_denovo asvs.fa --chimeras uchime3.fa",
    ):
        command = ["vsearch", "--threads", "1", *split(arguments)]
        subprocess.run(command, cwd=directory, check=True, capture_output=True)
    results = list(placer.place(directory / "asvs.fa", db, threads=1))
    flagged_ids = {result.query for result in results if Flag.CHIMERA in result.flags}
    print(f"{len(flagged_ids)} of {len(results)} ASVs flagged")
    for name in ("uchime", "uchime3"):
        expected = {genome.id for genome in placer.read_genomes(directory / f"{name}.fa")}
        print(f"{name}: {len(expected)}, of which {len(flagged_ids & expected)} flagged")


def run_uchime3(
    sequences: list[bytes], abundances: np.ndarray, directory: Path
) -> dict[int, list[int]]:
    """Return the two parents of each chimera that UCHIME3 finds, as indices into ``sequences``."""
    path = directory / "asvs.fa"
    path.write_bytes(
        b"".join(
            b">%d;size=%d\n%s\n" % (row, abundances[row], sequences[row])
            for row in np.flatnonzero(abundances)
        )
    )
    command = ["vsearch", "--uchime3_denovo", str(path), "--uchimeout", "-", "--xsize", "--quiet"]
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return {
        int(fields[1]): list(map(int, fields[2:4]))
        for fields in map(str.split, output.splitlines())
        if fields[-1] == "Y"
    }


def run_pooled(data: Path, db: Path, directory: Path) -> None:
    """Print the overlap with UCHIME3's chimeras, and how many occur without their parents."""
    study = data / "amplicons" / "bat_guano"
    matrix = read_count_table(study / "dada2.arthtable.qza", ())
    items = placer.read_genomes(study / "dada2.arthseqs.qza")
    sequence_by_id = {item.id: item.sequence for item in items if isinstance(item, Genome)}
    sequences, counts = [sequence_by_id[id] for id in matrix.feature_ids], matrix.counts.toarray()
    flagged = find_table_chimeras(sequences, matrix.counts).keys()
    pooled = run_uchime3(sequences, counts.sum(axis=1), directory)
    isolated_count = sum(
        not counts[[row, *parents]].all(axis=0).any() for row, parents in pooled.items()
    )
    by_sample = {
        row
        for sample_counts in counts.T
        if np.count_nonzero(sample_counts) > 2
        for row in run_uchime3(sequences, sample_counts, directory)
    }
    print(f"{len(flagged)} of {len(sequences)} ASVs flagged")
    for name, expected in (("pooled", pooled.keys()), ("in any one sample", by_sample)):
        print(f"UCHIME3, {name}: {len(expected)}, of which {len(flagged & expected)} flagged")
    print(f"{isolated_count} pooled chimeras are in no sample with both of their parents")


def load_barcodes(data: Path) -> list[dict[str, str]]:
    """Return the rows of the arthropod barcodes that have a full, unambiguous sequence."""
    with lzma.open(data / "coi_arthropods.tsv.xz", "rt") as stream:
        rows = list(csv.DictReader(stream, delimiter="\t"))
    return [row for row in rows if len(row["sequence"]) == 658 and "N" not in row["sequence"]]


def run_reference(data: Path, db: Path, directory: Path) -> None:
    """Print how often joins of two confamilial references, and absent species, are flagged."""
    rng, rows = np.random.default_rng(0), load_barcodes(data)
    absent_species = set(sorted({row["species"] for row in rows})[::4])
    library = [row for row in rows if row["species"] not in absent_species]
    (directory / "library.tsv").write_text(
        "id\tfamily\tspecies\tsequence\n"
        + "".join(
            f"r{index}\t{row['family']}\t{row['species']}\t{row['sequence']}\n"
            for index, row in enumerate(library)
        )
    )
    measure_command(*PLACER, "build-db", directory / "library.tsv", "--db", directory / "db")
    by_family: dict[str, dict[str, str]] = defaultdict(dict)
    for row in library:
        by_family[row["family"]][row["species"]] = row["sequence"][AMPLICON]
    families = [list(family.values()) for family in by_family.values() if len(family) > 1]
    joins = []
    for index in rng.integers(len(families), size=500):
        (left, right), start = rng.choice(families[index], 2, False), rng.integers(50, 263)
        joins.append(left[:start] + right[start:])
    intact_amplicons = {row["species"]: row["sequence"][AMPLICON] for row in rows}
    for name, sequences in (
        ("joins", joins),
        ("absent species", map(intact_amplicons.get, absent_species)),
    ):
        path = directory / "queries.fasta"
        path.write_text("".join(f">q{i};size=1\n{bases}\n" for i, bases in enumerate(sequences)))
        flags = [Flag.CHIMERA in r.flags for r in placer.place(path, directory / "db", threads=1)]
        print(f"{name}: {sum(flags)} of {len(flags)} flagged")


def run_memory(data: Path, db: Path, directory: Path) -> None:
    """Print the cost of FEATURE_COUNT variants of real barcodes in SAMPLE_COUNT samples."""
    import biom
    import h5py
    from scipy.sparse import csr_matrix, random_array

    rng = np.random.default_rng(0)
    barcodes = [row["sequence"][AMPLICON][:150].encode() for row in load_barcodes(data)]
    sequences: set[str] = set()
    while len(sequences) < DISTINCT_COUNT:
        bases = np.frombuffer(barcodes[rng.integers(len(barcodes))], np.uint8).copy()
        bases[rng.integers(len(bases), size=2)] = rng.choice(list(b"ACGT"), 2)
        sequences.add(bases.tobytes().decode())
    counts = random_array((FEATURE_COUNT, SAMPLE_COUNT), density=DENSITY, rng=rng).tocsr()
    counts.data = np.ceil(rng.lognormal(2, 2, counts.nnz))
    table = biom.Table(
        csr_matrix(counts),
        [f"ASV{index}" for index in range(FEATURE_COUNT)],
        [f"s{index}" for index in range(SAMPLE_COUNT)],
        [
            {"sequence": s}
            for s in sorted(sequences)
            for _ in range(FEATURE_COUNT // DISTINCT_COUNT)
        ],
    )
    with h5py.File(directory / "table.biom", "w") as file:
        table.to_hdf5(file, "benchmark")
    output = directory / "community.tsv"
    options = ["--db", db, "--community", output, "--threads", "1"]
    usage = measure_command(*PLACER, "place", directory / "table.biom", *options)
    total = sum(int(cell) for row in read_tsv(output) for cell in list(row.values())[1:-1])
    print(usage, f"totals equal: {total == counts.sum()}")


def main(argv: list[str]) -> None:
    runners = {
        "studies": run_studies,
        "uchime": run_uchime,
        "pooled": run_pooled,
        "reference": run_reference,
        "memory": run_memory,
    }
    parser = create_parser(__doc__)
    parser.add_argument("db", type=Path)
    parser.add_argument("benchmark", choices=runners)
    arguments = parser.parse_args(argv)
    with tempfile.TemporaryDirectory() as directory:
        runners[arguments.benchmark](arguments.data.resolve(), arguments.db, Path(directory))
