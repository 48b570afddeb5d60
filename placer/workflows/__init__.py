"""The public functions, one module for each command, and the sentences of their results."""
