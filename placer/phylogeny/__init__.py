"""Multiple alignments, evolutionary distances and trees with bootstrap support."""
