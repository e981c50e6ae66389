"""Combine's datacards, read into ordinary workspaces with Combine's likelihood.

`parser` and `edits` turn the text into a `Card`. `shapes` finds its histograms and pdfs, `morphing`
and `bin_errors` make samples of the histograms, `parameters` makes the factors and the settings,
and `conversion` puts the workspace together.
"""
