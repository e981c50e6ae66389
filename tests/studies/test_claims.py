"""A claim needs a model that describes the data, and a signal that it can tell from them."""

import json

import numpy as np
import pytest
from helpers.counting import formula, modifier, one_channel, polynomial, sample
from scipy import stats

import bernhf

EDGES = np.linspace(100, 160, 31)
CENTRES = (EDGES[1:] + EDGES[:-1]) / 2
SMOOTH = 4000 * np.exp(-(CENTRES - 100) / 30)
VERBS = [["cls"], ["limit"], ["significance"], ["interval"], ["search", "--scan", "m=115:145:3"]]


def peak(mean="m", sigma=2.0, strength="mu"):
    shape = {"type": "gaussian", "mean": mean, "sigma": sigma}
    return formula(f"signal of {strength}", shape, 200, modifier(strength))


def spectrum(truth, *modifiers, template=SMOOTH, others=(), sigma=2.0, parameters=()):
    observed = np.random.default_rng(1).poisson(truth)
    samples = [sample("b", template, *modifiers), peak(sigma=sigma), *others]
    settings = [{"name": "m", "inits": [130], "fixed": True}, *parameters]
    axes = [{"name": "x", "edges": EDGES.tolist()}]
    return bernhf.Workspace(one_channel(samples, observed, "mu", settings, axes=axes))


def wavy(size):
    return SMOOTH * (1 + size * np.sin((CENTRES - 100) / 5))


@pytest.fixture
def run(cli, tmp_path):
    def verb(words, workspace):
        bernhf.save(workspace, tmp_path / "w.json")
        return cli(words[0], tmp_path / "w.json", *words[1:], "--json")

    return verb


@pytest.mark.parametrize("words", VERBS, ids=lambda words: words[0])
def test_a_bad_fit_still_prints_but_fails(run, words):
    good, bad = (run(words, spectrum(wavy(size), polynomial(1))) for size in (0, 0.06))
    assert (good.exit_code, bad.exit_code) == (0, 1)
    assert json.loads(good.stdout)["goodness_of_fit"]["p_value"] > 0.01
    assert json.loads(bad.stdout)["goodness_of_fit"]["p_value"] < 1e-6
    assert "select-order" in bad.stderr


def test_the_goodness_is_that_of_the_best_fit():
    workspace = spectrum(SMOOTH + 400 * np.diff(stats.norm.cdf(EDGES, 130, 2)), polynomial(1))
    fit = bernhf.fit(workspace).goodness_of_fit
    for verb in (bernhf.cls, bernhf.limit, bernhf.significance, bernhf.interval):
        goodness = verb(workspace).goodness_of_fit
        assert (goodness.dof, goodness.toys) == (30 - 3, None)
        assert goodness.p_value == pytest.approx(stats.chi2.sf(fit.deviance, 27), rel=1e-6)


def test_a_search_is_judged_at_its_excess_and_not_beside_it():
    workspace = spectrum(SMOOTH + 1500 * np.diff(stats.norm.cdf(EDGES, 130, 2)), polynomial(1))
    assert bernhf.limit(workspace, fixed={"m": 115}).failures
    assert bernhf.search(workspace, "m=115:145:3").failures == ()


def test_without_a_polynomial_or_with_expected_data_nothing_fails():
    rigid = bernhf.limit(spectrum(wavy(0.06), modifier("norm")))
    assert (rigid.goodness_of_fit.p_value < 1e-6, rigid.failures) == (True, ())
    expected = bernhf.limit(spectrum(wavy(0.06), polynomial(1)), asimov=True)
    assert (expected.goodness_of_fit, expected.failures) == (None, ())


def test_with_few_events_toys_decide_a_close_case():
    """Eight bins expect one event each, under a polynomial that can only scale them."""

    def claim(observed):
        samples = [sample("b", [1] * 8, polynomial(0)), sample("s", [1] + [0] * 7, modifier("mu"))]
        axes = [{"name": "x", "edges": list(range(9))}]
        return bernhf.limit(one_channel(samples, observed, "mu", axes=axes), toys=0)

    assert claim([1, 0, 2, 1, 1, 0, 2, 1]).goodness_of_fit.toys is None
    close, bad = claim([0, 0, 0, 4, 0, 0, 3, 1]), claim([0, 0, 0, 7, 0, 0, 0, 0])
    assert (close.goodness_of_fit.method, close.failures) == ("toys", ())
    assert (bad.goodness_of_fit.p_value < 0.001, len(bad.failures)) == (True, 1)


@pytest.mark.parametrize("words", VERBS, ids=lambda words: words[0])
def test_a_signal_that_the_polynomial_can_imitate_fails(run, words):
    done = run([*words, "--toys", 0], spectrum(SMOOTH, polynomial(8), sigma=12.0))
    assert (done.exit_code, "range is too narrow" in done.stderr) == (1, True)
    assert json.loads(done.stdout)


def test_a_grid_names_the_points_that_cannot_be_trusted():
    background = spectrum(SMOOTH, polynomial(8))
    widths = {"narrow": 2.0, "wide": 12.0}
    points = {name: (w, spectrum(SMOOTH, polynomial(8), sigma=w)) for name, w in widths.items()}
    grid = bernhf.grid(background, bernhf.PatchSet.create(background, points, "width"), toys=0)
    assert [failure.partition(":")[0] for failure in grid.failures] == ["wide"]
    assert grid.results["wide"].observed > 0


def test_toys_take_over_where_the_polynomial_falls_to_zero():
    falling = 400 * (1 - (CENTRES - 100) / 52).clip(0) ** 2
    workspace = spectrum(falling, polynomial(3), template=np.full(30, 100.0))
    assert bernhf.fit(workspace).polynomials_at_zero
    assert bernhf.cls(workspace, fixed={"m": 110}).method == "toys"
    lifted = spectrum(falling + 30, polynomial(3), template=np.full(30, 100.0))
    assert bernhf.cls(lifted, fixed={"m": 110}).method == "asymptotic"


@pytest.mark.parametrize("scan", ["m=112:136:5", "slope=0.9,1.1"])
def test_a_scan_must_move_the_signal(run, scan):
    other = peak(mean=146.0, strength="mu2")
    workspace = spectrum(SMOOTH, modifier("slope"), others=[other])
    done = run(["search", "--poi", "mu2", "--scan", scan], workspace)
    assert (done.exit_code, "does not depend on it" in done.stderr) == (2, True)
    assert run(["search", "--poi", "mu2", "--scan", "mean=140,146"], workspace).exit_code == 0


def reviewed_from_121_to_133():
    size = {"of": "m", "at": [121, 127, 133], "values": [17.6, 40.4, 14.8]}
    factor = modifier("spurious_signal_size", "factor", {"expr": "spurious_signal"})
    term = formula("spurious_signal_s", peak()["shape"], size, factor)
    constraint = {"name": "spurious_signal", "inits": [0], "auxdata": [0], "sigmas": [1]}
    return spectrum(SMOOTH, polynomial(1), others=[term], parameters=[constraint])


def test_a_reviews_term_is_never_continued(run):
    workspace = reviewed_from_121_to_133()
    assert run(["search", "--scan", "m=121:133:3", "--toys", 0], workspace).exit_code == 0
    for scan in ("m=136,150", "mean=125,133.5", "m=120,125"):
        done = run(["search", "--scan", scan], workspace)
        assert (done.exit_code, "from 121 to 133" in done.stderr) == (2, True)
    with pytest.raises(bernhf.InputError, match="from 121 to 133"):
        bernhf.limit(workspace, fixed={"m": 134})


def test_any_other_table_that_is_continued_says_so():
    table = {"of": "m", "at": [120, 140], "values": [200, 180]}
    edit = {"op": "replace", "path": "/channels/0/samples/1/yield", "value": table}
    workspace = spectrum(SMOOTH, polynomial(1)).patch([edit])
    assert bernhf.search(workspace, "m=125,135", toys=0).notes == []
    assert "from 120 to 140" in bernhf.search(workspace, "m=125,145", toys=0).notes[0]


def test_a_search_takes_a_model():
    workspace = spectrum(SMOOTH, polynomial(1))
    results = (bernhf.search(one, "m=120,130") for one in (workspace, bernhf.Model(workspace)))
    assert next(results).to_dict() == next(results).to_dict()
