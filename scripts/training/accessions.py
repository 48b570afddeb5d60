"""List the records that the models are fitted on, so that others can assemble the same data."""

import lzma
from pathlib import Path

from scripts.training.cases import RecordSets

ACCESSION_FILE = Path(__file__).with_name("accessions.tsv.xz")


def write_accessions(data: RecordSets, path: Path = ACCESSION_FILE) -> None:
    """Write the data set, id and split of each record in ``data`` to the xz file ``path``."""
    rows = sorted(
        (
            record.columns.get("dataset", name),
            "tuning" if record.is_tuning else "reporting",
            record.id,
        )
        for name, records in data.items()
        for record in records
    )
    lines = ("\t".join(row) + "\n" for row in [("dataset", "split", "id"), *rows])
    path.write_bytes(lzma.compress("".join(lines).encode()))
