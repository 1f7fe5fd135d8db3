"""Next-item recommenders in JAX. Names load on first use, so reading a log does not import JAX."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
