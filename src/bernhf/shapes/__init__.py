"""Formula shapes, with exact derivatives and their integrals over bins."""

from bernhf.shapes.catalogue import SHAPES, Shape
from bernhf.shapes.integrals import bin_fractions

__all__ = ["SHAPES", "Shape", "bin_fractions"]
