"""A workspace as arrays: parameters, factors and constraints, with exact derivatives."""

from bernhf.model.core import Model
from bernhf.model.data import Data

__all__ = ["Data", "Model"]
