"""What format 3 adds compiles to pyhf's own likelihood, or is refused by name."""

import numpy as np
import pyhf
import pytest
from helpers.counting import formula, modifier, one_channel, polynomial, sample, starts

import bernhf
from bernhf.interop.pyhf_mapping import Counterpart

MU = modifier("mu")
NOMINAL = [40, 30, 20, 10]
SIGNAL = sample("s", [1, 4, 4, 1], MU)


def workspace(*backgrounds, parameters=(), **channel):
    return one_channel([SIGNAL, *backgrounds], [45, 33, 27, 9], "mu", parameters, **channel)


def background(*modifiers, name="b", **keys):
    return sample(name, NOMINAL, *modifiers) | keys


def log_normal(lo, hi):
    return modifier("t", "normsys", {"lo": lo, "hi": hi, "interpolation": "logarithmic"})


def histosys(lo, hi, **keys):
    return modifier("h", "histosys", {"lo_data": lo, "hi_data": hi, **keys})


SHIFT = modifier("mc", "binshift", [3, 0, 2, 1])
COUNTS = modifier("n", "bincount", [0, 7, 0, 0])
TILT = histosys([42, 31, 19, 8], [37, 29, 22, 12])
POISSON = {"name": "k", "constraint": "poisson", "auxdata": [6], "factors": [5], "inits": [1.2]}
BINS = modifier("f", "factor", {"bins": ["a", {"expr": "a * both"}, 2, {"expr": "1 + b"}]})

EXACT = {
    "small log-normal": workspace(background(log_normal(1 / 1.1, 1.1))),
    "symmetric smoothing": workspace(
        background(histosys([38, 29, 21, 9], [42, 31, 19, 11], smoothing=0.5))
    ),
    "normalized already": workspace(background(TILT, morphing={"normalized": True})),
    "bin errors": workspace(background(SHIFT, COUNTS, modifier("k"))),
    "bin errors under a polynomial and a mask": workspace(
        background(SHIFT, COUNTS, polynomial(1)),
        parameters=[{"name": "mc", "auxdata": [0.3, 0, -0.2, 0.1], "sigmas": [1, 1, 1, 1]}],
        mask=[False, False, True, False],
    ),
    "a shift on like samples": workspace(
        background(SHIFT, modifier("k")), background(SHIFT, modifier("k"), name="c")
    ),
    "a Poisson normfactor": workspace(background(modifier("k")), parameters=[POISSON]),
    "expressions in bins": workspace(
        background(BINS, definitions={"both": {"expr": "b + max(c, 2)"}}),
        parameters=[*starts(a=1.0, b=0.5), {"name": "c", "inits": [3], "fixed": True}],
    ),
}


@pytest.mark.parametrize("name", EXACT)
def test_pyhf_has_the_same_likelihood(name):
    model, compiled = bernhf.Model(EXACT[name]), bernhf.compile_workspace(EXACT[name])
    assert model.workspace["bernhf"] == 3
    pyhf.Workspace(compiled.spec)
    pdf, data = compiled.pyhf_model_and_data()
    assert set(model.parameters.names) == {*compiled.names, *compiled.constants}
    counterpart = Counterpart(model, pdf, compiled.names)
    gaps = counterpart.gaps(pdf, np.array(data), model.data, model.parameters.start, 3)
    assert len(gaps) == 3
    assert all(gap <= allowed for gap, allowed in gaps)


K, T = modifier("k"), modifier("t", "normsys", {"lo": 0.9, "hi": 1.1})
REFUSED = {
    "centres": workspace(
        formula("b", {"type": "exponential", "slope": -2}, 100) | {"in_bins": "centre"}
    ),
    "logarithmic normsys": workspace(background(log_normal(0.9, 1.2))),
    "modifier 't': stock pyhf cannot hold a logarithmic": workspace(background(log_normal(0.5, 2))),
    "'smoothing'": workspace(background(histosys(NOMINAL, [37, 29, 22, 12], smoothing=0.5))),
    "logarithmic morphing": workspace(background(TILT, morphing={"logarithmic": True})),
    "a floor": workspace(background(TILT, morphing={"floor": 1e-9})),
    "keeps its total": workspace(
        background(histosys(NOMINAL, [50, 30, 20, 10]), morphing={"normalized": True})
    ),
    "unlike samples": workspace(background(SHIFT, K), background(SHIFT, name="c")),
    "Gaussian constraint on a free factor": workspace(
        background(K), parameters=[{"name": "k", "auxdata": [1], "sigmas": [0.1]}]
    ),
    "no constraint": workspace(background(T), parameters=[{"name": "t", "constraint": "none"}]),
    "width is not 1": workspace(background(T), parameters=[{"name": "t", "sigmas": [2]}]),
    "two-sided": workspace(background(T), parameters=[{"name": "t", "sigmas_below": [2]}]),
    "correlated": workspace(
        background(polynomial(1)),
        parameters=[{"name": "shape", "auxdata": [1, 1], "covariance": np.eye(2)}],
    ),
    "this function of 'a'": workspace(
        background(modifier("f", "factor", {"bins": [{"expr": "a**2"}, 1, 1, 1]})),
        parameters=starts(a=1.0),
    ),
}


@pytest.mark.parametrize("words", REFUSED)
def test_what_pyhf_lacks_is_named(words):
    with pytest.raises(bernhf.InputError, match=words):
        bernhf.compile(REFUSED[words])


def test_labels_and_groups_go_into_the_map_of_names():
    document = workspace(background(T)) | {"labels": {"b": "Top"}}
    document["measurements"][0]["config"]["groups"] = {"theory": ["t"]}
    export = bernhf.compile(document)
    pyhf.Workspace(export.spec)
    assert export.name_map()["labels"] == {"b": "Top"}
    assert export.name_map()["groups"] == {"theory": ["t"]}
