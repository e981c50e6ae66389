"""Discrete profiling (arXiv:1408.6865): the choice of form as one more nuisance parameter.

    E = min over the forms of every choice of [ deviance + the forms' penalties ]

A `Model` has one combination of forms. To `Fitter`, the others are further minima to look for, so
every verb profiles them without knowing.

There are too many combinations to fit. But with the parameters that categories share held, the
deviance is a sum over categories, and each can choose by itself. So a *sweep* fits every candidate
of every category at one point, and also gives its deviance as a parabola in the shared parameters.
The parabolas say which combinations may be lowest, and Newton's method on the shared parameters,
with sweeps of that combination alone, finds the exact minimum of each. The cost is linear in
categories, and no model is built for a combination.

| module | job |
|---|---|
| `categories` | which channels choose together, and which parameters they share |
| `sweep` | what a sweep takes and gives |
| `fitted_sweep` | a sweep of any forms, by the ordinary fitter |
| `linear_sweep`, `_forms`, `_fits` | a quicker one, for templates times polynomials |
| `parabolas` | the combinations that the parabolas predict to be lowest |
| `combinations` | the fit of a given combination |
| `search` | the search for the lowest |
| `searcher`, `form_fitter` | what `Fitter` inherits |
"""
