"""HistFactory likelihoods with Bernstein-polynomial background corrections.

Every public name lives in this one namespace, and is listed in `__init__.pyi`. Each is imported on
first use, so that a command pays only for what it runs.
"""

import lazy_loader

__version__ = "0.3.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
