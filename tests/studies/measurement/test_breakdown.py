"""Statistical and systematic parts, derived quantities and values by channel, against iminuit."""

import json

import numpy as np
import pytest
from iminuit import Minuit
from scipy.special import chdtrc, xlogy

import bernhf


def free(name):
    return {"name": name, "type": "normfactor", "data": None}


def scale(name, size):
    return {"name": name, "type": "factor", "data": {"expr": f"1 + {size} * {name}"}}


def workspace(channels, observed, poi="mu", constrained=(), **config):
    settings = [{"name": n, "inits": [0], "auxdata": [0], "sigmas": [1]} for n in constrained]
    return bernhf.Workspace(
        {
            "version": "1.0.0",
            "channels": [
                {
                    "name": name,
                    "samples": [
                        {"name": f"s{k}", "data": [size], "modifiers": modifiers}
                        for k, (size, *modifiers) in enumerate(samples)
                    ],
                }
                for name, samples in channels.items()
            ],
            "observations": [
                {"name": n, "data": [k]} for n, k in zip(channels, observed, strict=True)
            ],
            "measurements": [
                {"name": "m", "config": {"poi": poi, "parameters": settings, **config}}
            ],
        }
    )


def minos(twice_nll, name, held=(), **starts):
    """Return the value and both errors, with some parameters held at the best fit."""
    minuit = Minuit(twice_nll, **starts)
    minuit.tol = 1e-6
    minuit.migrad()
    for other in held:
        minuit.fixed[other] = True
    error = minuit.migrad().minos(name).merrors[name]
    return np.array([minuit.values[name], -error.lower, error.upper]), minuit.fval


def poisson(observed, rates):
    return 2 * np.sum(np.subtract(rates, observed) - xlogy(observed, np.divide(rates, observed)))


def sides(part):
    return [part.minus, part.plus]


def triple(interval):
    return [interval.value, interval.value - interval.lower, interval.upper - interval.value]


OBSERVED = [260, 330, 1000]
STARTS = {"b": 1, "efficiency": 0, "transfer": 0}
MODEL = workspace(
    {
        "a": [
            (100, free("mu"), scale("efficiency", 0.15)),
            (100, free("b"), scale("transfer", 0.1)),
        ],
        "c": [(120, free("mu"), scale("efficiency", 0.1)), (200, free("b"))],
        "control": [(1000, free("b"))],
    },
    OBSERVED,
    constrained=["efficiency", "transfer"],
    groups={"signal": ["efficiency"]},
)


def split_model(mu_a, mu_c, b, efficiency, transfer):
    first = 100 * mu_a * (1 + 0.15 * efficiency) + 100 * b * (1 + 0.1 * transfer)
    second = 120 * mu_c * (1 + 0.1 * efficiency) + 200 * b
    return poisson(OBSERVED, [first, second, 1000 * b]) + efficiency**2 + transfer**2


def model(mu, b, efficiency, transfer):
    return split_model(mu, mu, b, efficiency, transfer)


def test_the_parts_are_those_of_minos_with_parameters_held():
    def errors(*held):
        return minos(model, "mu", held, mu=1, **STARTS)[0][1:]

    parts = bernhf.interval(MODEL, breakdown=True, toys=0).parameters["mu"].breakdown
    total, stat = errors(), errors("efficiency", "transfer")
    assert sides(parts.stat) == pytest.approx(stat, rel=1e-3)
    assert sides(parts.syst) == pytest.approx(np.sqrt(total**2 - stat**2), rel=2e-3)
    assert parts.syst.plus > 1.2 * parts.syst.minus
    for group, name in [("signal", "efficiency"), ("other systematics", "transfer")]:
        lost = np.sqrt(total**2 - errors(name) ** 2)
        assert sides(parts.groups[group]) == pytest.approx(lost, rel=1e-2)


def test_a_ranking_has_the_same_parts():
    ranking, fit = bernhf.ranking(MODEL), bernhf.fit(MODEL)
    held = {name: fit.values[name] for name in ("efficiency", "transfer")}
    assert ranking.statistical == pytest.approx(bernhf.fit(MODEL, fixed=held).errors["mu"])
    assert np.hypot(ranking.statistical, ranking.systematic) == pytest.approx(ranking.error)
    assert ranking.groups.keys() == {"signal", "systematics", "free normalisations"}


def test_a_constrained_scale_is_a_systematic_of_a_mass(examples):
    peak = bernhf.load(examples / "peak_search.json")
    k = [sample["name"] for sample in peak["channels"][0]["samples"]].index("signal")
    settings = [
        {"name": "mass", "inits": [125]},
        {"name": "scale", "inits": [0], "auxdata": [0], "sigmas": [1]},
    ]
    mean = {"expr": "mass + 0.4 * scale"}
    peak = peak.patch(
        [
            {"op": "replace", "path": f"/channels/0/samples/{k}/shape/mean", "value": mean},
            {"op": "replace", "path": "/measurements/0/config/parameters", "value": settings},
        ]
    )
    ranking = bernhf.ranking(peak, poi="mass")
    assert [ranking.groups["systematics"], ranking.systematic] == pytest.approx(
        [0.4, 0.4], rel=1e-3
    )


def test_each_channel_has_its_own_value():
    result = bernhf.interval(MODEL, per_channel=True, breakdown=True, toys=0)
    starts = {"mu_a": 1, "mu_c": 1, **STARTS}
    assert list(result.channels) == ["a", "c"]
    for channel, interval in result.channels.items():
        expected, lowest = minos(split_model, f"mu_{channel}", **starts)
        assert triple(interval) == pytest.approx(expected, rel=2e-3)
        stat = minos(split_model, f"mu_{channel}", ["efficiency", "transfer"], **starts)[0][1:]
        assert sides(interval.breakdown.stat) == pytest.approx(stat, rel=2e-3)
    q = minos(model, "mu", mu=1, **STARTS)[1] - lowest
    test = result.compatibility
    assert (test.q, test.dof, test.p_value) == pytest.approx((q, 1, chdtrc(1, q)), rel=1e-4)


def test_a_ratio_has_the_interval_of_the_model_written_in_it():
    def in_ratio(ratio, b, efficiency, transfer):
        return model(ratio * b**2, b, efficiency, transfer)

    result = bernhf.interval(MODEL, derived={"ratio": "mu / b**2"}, breakdown=True, toys=0)
    ratio = result.parameters["ratio"]
    assert triple(ratio) == pytest.approx(minos(in_ratio, "ratio", ratio=1, **STARTS)[0], rel=1e-3)
    stat = minos(in_ratio, "ratio", ["efficiency", "transfer"], ratio=1, **STARTS)[0][1:]
    assert sides(ratio.breakdown.stat) == pytest.approx(stat, rel=1e-3)


@pytest.mark.parametrize(("passed", "failed"), [(400, 100), (30, 4), (40, 0)])
def test_an_efficiency_has_the_binomial_interval(passed, failed):
    counts = workspace({"p": [(1, free("p"))], "f": [(1, free("f"))]}, [passed, failed], poi="p")
    result = bernhf.interval(counts, derived={"eff": "p / (p + f)"}, toys=0).parameters["eff"]

    def rise(eff):
        best = passed / (passed + failed)
        return -2 * (xlogy(passed, eff / best) + xlogy(failed, (1 - eff) / (1 - best or 1)))

    assert result.value == pytest.approx(passed / (passed + failed), abs=1e-7)
    assert rise(result.lower) == pytest.approx(1, abs=2e-3)
    if failed:
        assert rise(result.upper) == pytest.approx(1, abs=2e-3)
    else:
        assert (result.upper, result.upper_end) == (pytest.approx(1), "bound")


def test_the_command_has_the_keys_of_its_contract(cli, tmp_path):
    bernhf.save(MODEL, path := tmp_path / "model.json")
    options = [
        "--breakdown",
        "--derived",
        "twice=2*mu",
        "--per-channel",
        "--latex",
        tmp_path / "t.tex",
    ]
    printed = json.loads(cli("interval", path, *options, "--json").stdout)
    mu, twice = printed["parameters"]["mu"], printed["parameters"]["twice"]
    assert twice["upper"] == pytest.approx(2 * mu["upper"], rel=1e-4)
    assert mu["breakdown"].keys() == {"stat", "syst", "groups"}
    assert mu["breakdown"]["groups"]["signal"].keys() == {"minus", "plus"}
    assert printed["channels"]["a"].keys() >= {"value", "lower", "upper"}
    assert printed["compatibility"].keys() == {"q", "dof", "p_value"}
    assert "(stat)" in (tmp_path / "t.tex").read_text()


@pytest.mark.parametrize(
    ("derived", "cause"),
    [
        ("r=nu/b", "no parameter 'nu'"),
        ("mu=2*b", "no parameter has"),
        ("r=3", "no parameter"),
        ("r=mu/", "derived quantity 'r'"),
        ("mu/b", "is not a name"),
    ],
)
def test_a_bad_derived_quantity_is_refused(cli, tmp_path, derived, cause):
    bernhf.save(MODEL, path := tmp_path / "model.json")
    done = cli("interval", path, "--derived", derived)
    assert (done.exit_code, cause in done.stderr) == (2, True)
