"""Fit engines. Inference is written once, against `Backend`."""

from bernhf.backends.protocol import Backend, Curvature, FitBatch, Minima, Minimum
from bernhf.errors import InputError, Problem, suggest
from bernhf.model import Model

__all__ = ["Backend", "Curvature", "FitBatch", "Minima", "Minimum", "make_backend"]


def make_backend(model: Model, name: str) -> Backend:
    """Return the backend `newton` or `pyhf` for a model."""
    if name == "newton":
        from bernhf.backends.newton import NewtonBackend

        return NewtonBackend(model)
    if name == "pyhf":
        from bernhf.backends.pyhf_minuit import PyhfBackend

        return PyhfBackend(model)
    raise InputError(Problem("backend", f"{name!r} is unknown", suggest(name, ["newton", "pyhf"])))
