"""Names, lineages, sources of labels, and the tree of taxa."""
