"""Say what a mitochondrial genome is. The public names are listed in ``__init__.pyi``."""

import logging

import lazy_loader

__version__ = "0.3.0"

logging.getLogger(__name__).addHandler(logging.NullHandler())
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
