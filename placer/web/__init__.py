"""The local web application of ``placer serve``."""
