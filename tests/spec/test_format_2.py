"""Checks and edits of workspaces with expressions."""

import pytest
from helpers.expression_models import factor, modifier, sample, workspace

import bernhf

SCALE = modifier("scale", "normsys", {"lo": 0.9, "hi": 1.1})


def peak(mean, sigma=2, total=10, modifiers=()):
    shape = {"type": "gaussian", "mean": mean, "sigma": sigma}
    return sample(shape, total, [modifier("mu"), *modifiers], "signal")


def formula(text, modifiers=()):
    return sample({"type": "formula", "expr": text}, 30, modifiers)


def polynomial(**data):
    return formula("1", [modifier("b", "bernstein", {"order": 1, **data})])


REFUSED = {
    r"sample 'signal', shape, mean.*'MHH' is no modifier.*character 5.*'MH'": peak(
        {"expr": "1 * MHH"}
    ),
    r"shape, mean.*character 3.*power as \*\*": peak({"expr": "MH^2"}),
    "Only a shape of the type": peak({"expr": "x"}),
    "shape, sigma.*is -5 at the start": peak(125, {"expr": "120 - MH"}),
    "yield.*is inf at the start": peak(125, total={"expr": "1 / (MH - 125)"}),
    "no derivative": peak(125, modifiers=[factor("sqrt(MH - 125)")]),
    "'at' does not rise": peak({"of": "MH", "at": [1, 1], "values": [1, 2]}),
    "2 points and 3 values": peak({"of": "MH", "at": [1, 2], "values": [1, 2, 3]}),
    "negative or not finite at x = 1": formula("x - MH"),
    "no finite integral near x = 131.1": formula("1 / (x - 131.1)**2"),
    "is a bernstein": formula("x + b", [modifier("b", "bernstein", {"order": 1})]),
    "over the limit of 50": formula("+".join(f"p{k}" for k in range(51))),
    "'pt' is no axis": polynomial(coordinates=["log(pt)"]),
    "has no finite value": polynomial(coordinates=["log(m - 110)"]),
    r"outside the domain \[4, 5\]": polynomial(coordinates=["log(m)"], domain=[4, 5]),
    "cannot be normalized": polynomial(exponential=True, normalized=True),
}


@pytest.mark.parametrize("words", REFUSED)
def test_a_fault_is_named(words):
    with pytest.raises(bernhf.InputError, match=words):
        bernhf.Workspace(workspace([REFUSED[words]], MH=125))


def test_a_masked_bin_may_lie_outside_the_domain():
    spec = workspace([polynomial(coordinates=["log(m - 110)"], domain=[0, 4])])
    spec["channels"][0]["mask"] = [True] * 5 + [False] * 25
    assert bernhf.fit(spec).values["b[1]"] == pytest.approx(1, abs=1e-6)


@pytest.fixture
def scaled():
    signal = peak({"expr": "MH * (1 + 0.003*scale)"})
    return bernhf.Workspace(workspace([signal, formula("x**p", [SCALE])], MH=125, p=-1))


def test_the_version_follows_the_contents(scaled):
    assert bernhf.Workspace({**scaled, "bernhf": 1})["bernhf"] == 2
    assert scaled.freeze_shapes({"MH": 125, "scale": 0}).prune(samples="background")["bernhf"] == 1


def test_renaming_reaches_into_expressions(scaled):
    renamed = scaled.rename({"MH": "mass", "scale": "p2", "p": "scale"})
    signal, background = renamed["channels"][0]["samples"]
    assert signal["shape"]["mean"] == {"expr": "mass * (1 + 0.003*p2)"}
    assert background["shape"]["expr"] == "x**scale"
    for name in ("m", "x", "a b", "exp"):
        with pytest.raises(bernhf.InputError, match="cannot be a parameter's name"):
            scaled.rename({"p": name})


def test_pruning_freezes_a_modifier_and_keeps_an_orphan_constrained(scaled):
    assert "scale" not in bernhf.Model(scaled.prune("scale")).parameters.names
    parameters = bernhf.Model(scaled.prune(samples="background")).parameters
    assert parameters.sigma[parameters.index("scale")] == 1


def test_what_pyhf_cannot_hold_is_refused_or_frozen():
    spec = workspace([peak(125), formula("1", [factor("c**2")])], c=1.2)
    with pytest.raises(bernhf.InputError, match="this function of 'c'"):
        bernhf.compile(spec)
    assert "c are frozen" in bernhf.compile(spec, freeze_shapes=True).approximation
