"""A workspace as arrays: parameters, factors and constraints, with exact derivatives."""

from bernhf.model.data import Data
from bernhf.model.model import Model

__all__ = ["Data", "Model"]
