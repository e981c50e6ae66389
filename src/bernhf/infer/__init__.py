"""Inference, written once against `Backend`: fits, profiles, tests, limits, ranking and toys."""

from bernhf.infer.fitting import FitResult, fit

__all__ = ["FitResult", "fit"]
