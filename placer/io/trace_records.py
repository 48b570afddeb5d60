"""The record of a Sanger trace, and the rejection of failed ones. It does not import numpy."""

from dataclasses import replace
from typing import NamedTuple

from placer.sequence.records import Genome, Unusable
from placer.sequence.traces import CONFIDENT_PHRED, MIN_RETAINED_BASES, Trace, TraceRead

Item = Genome | Unusable


class TraceRecord(NamedTuple):
    """The content of an ABIF file. Its result is named after the file, so it has no id."""

    sample_name: str
    sequence: bytes
    """The calls of ``read``, with N in place of the unreliable ones."""
    read: TraceRead
    id: str = ""

    def to_genome(self, id: str = "", source: str = "", position: int = 1) -> Genome:
        """Return the read as a Genome named ``id``, from the file ``source``."""
        trace = Trace((replace(self.read, name=id, source=source),), self.read.qualities)
        return Genome(id, self.sequence, source=source, header=self.sample_name, trace=trace)


def reject_failed_trace(item: Item) -> Item:
    """Return ``item``, or an Unusable if all of its Sanger reads failed."""
    if not item.trace or any(read.retained for read in item.trace.reads):
        return item
    sources = " and ".join(read.source for read in item.trace.reads)
    subject = "the trace is" if len(item.trace.reads) == 1 else "both traces are"
    reason = (
        f"Failed trace: {subject} too poor to read, without {MIN_RETAINED_BASES} bases in a row "
        f"that average Phred {CONFIDENT_PHRED} ({sources}). Sequence the sample again."
    )
    return Unusable(item.id, reason, item.source, item.position, trace=item.trace)
