"""Whatever passes validation gives a result or a named error: no traceback, warning or NaN.

Set MUTATIONS to run more than the usual number of cases.
"""

import contextlib
import json
import os
import random
import re
import warnings

import pytest
from helpers import expression_models
from helpers.hs3_models import as_root_writes
from helpers.mutations import NAMES, NUMBERS, drop_value, replace_value, slots
from helpers.seeds import seeds
from helpers.small_workspace import modifier, small_workspace

import bernhf

CASES = int(os.environ.get("MUTATIONS", "40"))
FACTORS = [0, -1, 1e-300, 1e-12, 1e-3, 1e6, 1e12, 1e300]
VERBS = {
    "fit": bernhf.fit,
    "select-order": lambda workspace: bernhf.select_order(workspace, max_order=2, toys=0),
    "limit": bernhf.limit,
    "toys": lambda workspace: bernhf.toys(workspace, 3, jobs=1),
    "compile": bernhf.compile,
}
ANSWERS = {
    "fit": lambda r: [r["twice_nll"], *(p["value"] for p in r["parameters"].values())],
    "select-order": lambda r: [r.get("selected")],
    "limit": lambda r: [r["observed"], *r["expected"]],
}


def binned_workspace():
    """The small workspace without its events, and with no shape that stock pyhf cannot hold."""
    document = small_workspace()
    del document["channels"][3], document["observations"][3], document["metadata"]
    settings(document)[1:3] = [{"name": "m0", "inits": [135], "fixed": True}]
    return document


def peak_workspace(counts=(61, 48, 45, 47, 30, 22)):
    """A peak on a template times a polynomial."""
    size = len(counts)
    background = [modifier("poly", "bernstein", {"order": min(size - 1, 1)})]
    samples = [
        {"name": "bkg", "data": [60, 50, 42, 35, 29, 24][:size], "modifiers": background},
        {
            "name": "sig",
            "data": [1, 0, 3, 9, 3, 0][:size],
            "modifiers": [modifier("mu", "normfactor")],
        },
    ]
    return {
        "version": "1.0.0",
        "channels": [{"name": "sr", "samples": samples}],
        "observations": [{"name": "sr", "data": list(counts)}],
        "measurements": [{"name": "fit", "config": {"poi": "mu", "parameters": []}}],
    }


def one_bin_workspace():
    return peak_workspace([64])


def expression_workspace():
    """A formula under a polynomial in ln m, and a peak with an expression, a table and a factor."""
    width = {"of": "MH", "at": [120, 130, 140], "values": [3, 4, 4.5]}
    peak = {"type": "gaussian", "mean": {"expr": "MH * (1 + 0.01*scale)"}, "sigma": width}
    signal = [modifier("mu", "normfactor"), modifier("scale", "normsys", {"lo": 0.9, "hi": 1.1})]
    background = [
        modifier("poly", "bernstein", {"order": 1, "coordinates": ["log(m)"]}),
        expression_models.factor("1 + 0.1*scale**2"),
    ]
    samples = [
        expression_models.sample({"type": "formula", "expr": "(x/100)**p"}, 900, background),
        expression_models.sample(peak, {"expr": "MH / 4"}, signal, "signal"),
    ]
    fixed = {"MH": {"inits": [130], "fixed": True}, "p": {"inits": [-2], "fixed": True}}
    return expression_models.workspace(samples, range(45, 15, -1), **fixed)


def settings(document):
    return document["measurements"][0]["config"]["parameters"]


def is_number(value):
    return type(value) in (int, float)


def parameter_names(document):
    samples = [sample for channel in document["channels"] for sample in channel["samples"]]
    return [m["name"] for sample in samples for m in sample["modifiers"]]


def set_number(document, rng):
    node, key = rng.choice([(n, k) for n, k in slots(document) if is_number(n[k])])
    node[key] = rng.choice(NUMBERS)


def scale_list(document, rng):
    lists = [n[k] for n, k in slots(document) if isinstance(n[k], list) and n[k]]
    values, factor = rng.choice([v for v in lists if all(map(is_number, v))]), rng.choice(FACTORS)
    values[:] = [value * factor for value in values]


def add_setting(document, rng):
    name, size = rng.choice(parameter_names(document)), rng.choice([1, 1, 1, 2, 3])
    lo, start, hi = sorted(rng.choice(NUMBERS) * rng.choice([1, 1, -1]) for _ in range(3))
    ranged = {"inits": [start] * size, "bounds": [[lo, hi] for _ in range(size)]}
    constraint = {rng.choice(["auxdata", "sigmas", "factors"]): [hi] * size}
    setting = rng.choice([ranged, ranged | {"fixed": True}, {"fixed": True}, constraint])
    old = next((entry for entry in settings(document) if entry["name"] == name), None)
    if old is None:
        settings(document).append({"name": name} | setting)
    else:
        old |= setting


def rename(document, rng):
    old = rng.choice([node[key] for node, key in slots(document) if key == "name"])
    new = rng.choice(NAMES)
    for node, key in slots(document):
        if node[key] == old and key != "type":
            node[key] = new


def change_poi(document, rng):
    document["measurements"][0]["config"]["poi"] = rng.choice([*parameter_names(document), ""])


def mask(document, rng):
    share = rng.choice([0.5, 1])
    for channel, observation in zip(document["channels"], document["observations"], strict=True):
        if "data" in observation:
            channel["mask"] = [rng.random() < share for _ in observation["data"]]


def drop_modifier(document, rng):
    modifiers = rng.choice([node[key] for node, key in slots(document) if key == "modifiers"])
    del modifiers[-1:]


def rewrite_expression(document, rng):
    node = rng.choice([node for node, key in slots(document) if key == "expr"])
    other = rng.choice(["x", "mu", "MH", "scale", "p", *map(str, NUMBERS)])
    form = rng.choice(
        ["({}) + {}", "({}) - {}", "({}) * {}", "({}) / {}", "({})**{}", "{1}**({0})"]
    )
    function = rng.choice(["", "", "", "exp", "log", "sqrt", "erf", "-"])
    node["expr"] = f"{function}({form.format(node['expr'], other)})"


def expression_mutant(seed):
    rng = random.Random(seed)
    while True:
        document = expression_workspace()
        mutations = [*[rewrite_expression] * 6, set_number, scale_list, add_setting, mask]
        for mutation in rng.choices(mutations, k=rng.choice([1, 2, 3])):
            mutation(document, rng)
        try:
            return bernhf.Workspace(document)
        except bernhf.InputError:
            continue


def mutant(seed):
    """Return a valid workspace after one to three mutations."""
    rng = random.Random(seed)
    bases = {small_workspace: 1, binned_workspace: 6, peak_workspace: 6, one_bin_workspace: 3}
    mutations = [*[set_number, scale_list, add_setting] * 3, rename, change_poi, mask]
    while True:
        document = rng.choices(list(bases), list(bases.values()))[0]()
        if rng.random() < 0.1:
            drop_modifier(document, rng)
        for mutation in rng.choices(mutations, k=rng.choice([1, 1, 2, 3])):
            mutation(document, rng)
        try:
            return bernhf.Workspace(document)
        except bernhf.InputError:
            continue


def weighted_workspace():
    document = peak_workspace((61, 48, 0, 47, 30, 22))
    document["observations"][0]["variances"] = [90, 60, 0, 70, 31, 40]
    return document


def event_workspace(**beside):
    """A peak on an exponential, with two masked ranges."""
    peak = {"type": "gaussian", "mean": 135, "sigma": 3}
    samples = [
        expression_models.sample(
            {"type": "exponential", "slope": "slope"}, 24, [modifier("b", "normfactor")]
        ),
        expression_models.sample(peak, 6, [modifier("mu", "normfactor")], "signal"),
    ]
    events = [100 + 60 * (i / 29) ** 1.5 for i in range(30)]
    document = expression_models.workspace(samples, events, unbinned=True, slope=-0.02)
    document["channels"][0]["mask"] = [[110, 115], [150, 160]]
    document["observations"][0] |= beside
    return document


def weighted_event_workspace():
    return event_workspace(weights=[1.5, 0.7, -0.2] * 10)


def change_observed(document, rng):
    """Mutate the variances, the weights or the masked ranges."""
    own = {key: node[key] for node, key in slots(document) if key in ("variances", "weights")}
    ranges = [pair for pair in document["channels"][0].get("mask", ()) if isinstance(pair, list)]
    rng.choice([set_number, scale_list])({**own, "ranges": ranges}, rng)


def observed_mutant(seed):
    rng = random.Random(seed)
    while True:
        document = rng.choice([weighted_workspace, event_workspace, weighted_event_workspace])()
        mutations = [*[change_observed] * 4, set_number, scale_list, add_setting, mask]
        for mutation in rng.choices(mutations, k=rng.choice([1, 2, 3])):
            mutation(document, rng)
        try:
            return bernhf.Workspace(document)
        except bernhf.InputError:
            continue


def check(verb, workspace):
    """Run a verb, and return whether it gave a result."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        try:
            result = VERBS[verb](workspace)
        except bernhf.BernhfError as error:
            words, result = str(error), None
        else:
            words = repr(result)
            content = json.loads(json.dumps(result.to_dict(), allow_nan=False))
            if verb in ANSWERS and not result.failures:
                assert None not in ANSWERS[verb](content)  # NaN is written as null
            if verb == "compile":
                json.dumps(result.spec, allow_nan=False)
    assert words
    assert "nan" not in words.lower().split()
    return result is not None


@pytest.mark.parametrize("verb", VERBS)
def test_the_verbs_work_before_any_mutation(verb):
    assert check(verb, bernhf.Workspace(peak_workspace()))


@pytest.mark.parametrize("seed", seeds(CASES, quick=8, slow={0}))
def test_a_mutant_gives_a_result_or_a_named_error(seed):
    workspace = mutant(seed)
    for verb in VERBS:
        check(verb, workspace)


@pytest.mark.parametrize("verb", VERBS)
def test_a_workspace_with_every_bin_masked(verb):
    document = binned_workspace()
    for channel, observation in zip(document["channels"], document["observations"], strict=True):
        channel["mask"] = [True] * len(observation["data"])
    check(verb, bernhf.Workspace(document))


@pytest.mark.parametrize("verb", VERBS)
def test_numbers_within_the_limits_whose_product_is_absurd(verb):
    document = peak_workspace()
    document["channels"][0]["samples"][1]["data"][3] = 1e15
    settings(document).append({"name": "mu", "inits": [1e15], "fixed": True})
    check(verb, bernhf.Workspace(document))


@pytest.mark.parametrize("seed", seeds(CASES // 4, quick=2))
def test_a_mutant_with_expressions_gives_a_result_or_a_named_error(seed):
    workspace = expression_mutant(seed)
    for verb in VERBS:
        check(verb, workspace)


@pytest.mark.parametrize("seed", seeds(CASES // 4, quick=2))
def test_a_mutant_with_weights_or_masked_ranges_gives_a_result_or_a_named_error(seed):
    workspace = observed_mutant(seed)
    for verb in VERBS:
        check(verb, workspace)


@pytest.mark.parametrize("seed", seeds(CASES, quick=8))
def test_a_mutant_in_hs3_gives_a_workspace_or_a_named_error(seed):
    rng = random.Random(seed)
    for _ in range(10):
        document = rng.choice([as_root_writes, lambda: bernhf.to_hs3(peak_workspace())])()
        mutation = rng.choice([set_number, scale_list, rename, drop_value, *[replace_value] * 3])
        mutation(document, rng)
        with warnings.catch_warnings(), contextlib.suppress(bernhf.InputError):
            warnings.simplefilter("error", RuntimeWarning)
            assert len(bernhf.Model(bernhf.from_hs3(document)).layout.channels) == 1


@pytest.mark.parametrize("make", [mutant, expression_mutant, observed_mutant])
@pytest.mark.parametrize("seed", seeds(CASES // 4, quick=2))
def test_a_mutant_goes_to_hs3_and_back_or_gives_a_named_error(make, seed):
    workspace = make(seed)
    with warnings.catch_warnings(), contextlib.suppress(bernhf.BernhfError):
        warnings.simplefilter("error", RuntimeWarning)
        hs3 = bernhf.to_hs3(workspace)
        assert not re.search(r"\b(nan|inf)\b", json.dumps(hs3, allow_nan=False))
        assert bernhf.from_hs3(hs3) == workspace.blinded()
