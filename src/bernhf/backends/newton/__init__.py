"""The default backend: Newton's method with exact derivatives, on batches."""

from bernhf.backends.newton.backend import NewtonBackend

__all__ = ["NewtonBackend"]
