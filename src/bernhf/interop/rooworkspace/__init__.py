"""Read `RooWorkspace` files without ROOT, as the shapes and data that a datacard names."""

from bernhf.interop.roofit.components import Events as RooEvents
from bernhf.interop.roofit.components import Histogram as RooHistogram
from bernhf.interop.rooworkspace.card_shapes import RooChannel, RooFiles, RooPdf

__all__ = ["RooChannel", "RooEvents", "RooFiles", "RooHistogram", "RooPdf"]
