"""Find the references most similar to a query: the k-mer index, hits and orientation."""
