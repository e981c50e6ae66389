"""The formulae for the goodness of fit, at the quantiles of fitted toys."""

import numpy as np
from helpers.counting import one_channel, polynomial, sample
from measure import table

import bernhf
from bernhf.infer.goodness.deviance_moments import Moments
from bernhf.infer.goodness.goodness_of_fit import chi2_p
from bernhf.infer.goodness.goodness_p_value import toy_deviances

_TOYS = 5000
_TAILS = np.array([0.5, 0.1, 0.01])
_TEMPLATES = {
    "10 bins of 20": (np.full(10, 20.0), 2),
    "20 bins of 3": (np.full(20, 3.0), 2),
    "300 bins of 6": (np.full(300, 6.0), 1),
    "300 bins of 0.2": (np.full(300, 0.2), 1),
    "50 bins, 300 to 0.04": (np.geomspace(300, 0.04, 50), 3),
}


def _row(name, template, order):
    rng = np.random.default_rng(0)
    fit = bernhf.fit(one_channel([sample("b", template, polynomial(order))], rng.poisson(template)))
    best, found = fit.best.values, fit.goodness_of_fit
    drawn = toy_deviances(fit.fitter, best, fit.model.sample(best, _TOYS, rng))["statistic"]
    moments, cuts = (
        Moments.of(fit.model.expected(best), found.dof),
        np.nanquantile(drawn, 1 - _TAILS),
    )
    return [
        name,
        order,
        found.method,
        ", ".join(f"{moments.p(cut):.3f}" for cut in cuts),
        ", ".join(f"{chi2_p(cut, found.dof):.3f}" for cut in cuts),
    ]


def goodness():
    table(
        "p-values where toys give 0.5, 0.1 and 0.01",
        ["events", "order", "default", "moments", "chi-square"],
        (_row(name, *case) for name, case in _TEMPLATES.items()),
    )
