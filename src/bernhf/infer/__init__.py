"""Inference, written once against `Backend`: fits, profiles, tests, limits, ranking and toys."""

from bernhf.infer.estimation.mle import FitResult, fit

__all__ = ["FitResult", "fit"]
