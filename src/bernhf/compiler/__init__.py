"""Rewrite a workspace as a stock pyhf workspace that has the same likelihood.

The steps, each in its own module: formulas become `templates`; a sample with polynomials becomes
pieces; masked bins go, and channels are cut into segments where pyhf's per-bin parameters need
it; parameters are gathered into pyhf's `parameter_sets`; and the measurements' `settings` follow.
The compiler never fits, and shares no arithmetic with `bernhf.model`.
"""

from bernhf.compiler.compilation import Compilation, compile_workspace

__all__ = ["Compilation", "compile_workspace"]
