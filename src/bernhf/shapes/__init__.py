"""Formula shapes, with exact derivatives and their integrals over bins."""

from bernhf.shapes.formulas import SHAPES, Shape
from bernhf.shapes.quadrature import bin_fractions

__all__ = ["SHAPES", "Shape", "bin_fractions"]
