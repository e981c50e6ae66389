"""The second opinion: the compiled pyhf model, minimised by iminuit.

Every yield and constraint comes from pyhf. From `bernhf.Model` this package takes only the
workspace, the parameters' names and the layout of the data.
"""

from bernhf.backends.pyhf_minuit.backend import PyhfBackend

__all__ = ["PyhfBackend"]
