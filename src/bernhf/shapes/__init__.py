"""Formula shapes, with exact derivatives and their integrals over bins."""

from bernhf.shapes.formulas import SHAPES
from bernhf.shapes.integration import bin_fractions
from bernhf.shapes.shape import Shape

__all__ = ["SHAPES", "Shape", "bin_fractions"]
