"""Limits on input size. Each maximum exceeds realistic inputs; docs/reference.md lists them."""

MIN_SEQUENCE_BASES = 40
"""Unambiguous bases required to place or store a sequence. The shortest eDNA markers have this."""

MAX_GENOME_BASES = 40_000_000
"""The largest mitochondrial genomes are under 20 Mb."""

MAX_RECORD_BYTES = 64_000_000
"""The text of one record, line or alignment. It fits MAX_GENOME_BASES in GenBank format."""

MAX_HEADER_BYTES = 100_000
MAX_CONTIGS = 10_000
MAX_RECORDS = 5_000_000

MAX_ALIGNMENT_LINES = 500_000
MAX_NEXUS_SEQUENCES = 20_000
"""Biopython loads a whole alignment, and its NEXUS parser is quadratic in the sequence count."""

MAX_CONSECUTIVE_FAILURES = 1_000
"""After this many consecutive invalid records, the file is rejected as not containing DNA."""

MAX_SHORT_READ_BASES = 400
"""An exclusive bound on the length of a short read. Illumina reads have up to 300 bases."""
MAX_CONSECUTIVE_READS = 50_000
"""After this many consecutive short records with read names, the file is rejected as raw reads."""
MAX_FASTQ_RECORDS = 400
"""A FASTQ of consensus sequences covers at most a 384-well plate; a larger one is raw reads."""

MAX_FILE_BYTES = 100_000_000_000
MAX_COMPRESSION_RATIO = 200
"""Decompressed bytes per compressed byte. It applies only above RATIO_EXEMPT_BYTES of output."""
RATIO_EXEMPT_BYTES = 256_000_000

MAX_TABLE_BYTES = 400_000_000
"""Fits the rank columns and the full lineage of a million rows. A table of sequences is streamed,
so its limits are those of a file."""
MAX_TABLE_ROWS = 2_000_000
MAX_TABLE_CELLS = 40_000_000
MAX_LINEAGE_NODES = 200

MAX_SAMPLES = 100_000
MAX_READ_COUNT = 10**12
"""The reads in one cell of a count table. Sums of a million such cells fit in 64 bits."""

MAX_ARTIFACT_BYTES = 400_000_000
"""The compressed size of a QIIME 2 artifact, which is held in memory."""

MAX_WORKBOOK_MEMORY_BYTES = 1_500_000_000
WORKBOOK_TIMEOUT_SECONDS = 60

MAX_TAXDUMP_BYTES = 4_000_000_000
MAX_TAXDUMP_LINE_BYTES = 100_000
MAX_TAXID = 50_000_000
