"""RooFit's classes in our terms, for every reader of a RooFit model.

A reader presents its file as `Component`s. `Translator` turns functions into `Term`s and pdfs into
`Density`s, and `Channel` writes those as samples.
"""

from bernhf.interop.roofit.tformula import formula

__all__ = ["formula"]
