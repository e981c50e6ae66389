"""Discrete profiling: the choice of model as one more nuisance parameter."""
