"""`search`, against the verbs at each point, and brute-force scans of toys."""

import csv
import json

import numpy as np
import pytest
from helpers import brute_force_scan as brute
from helpers.counting import formula, modifier, one_channel, polynomial, sample, starts
from scipy import stats

import bernhf
from bernhf.infer.minimization.datasets import make_fitter
from bernhf.infer.options import Settings
from bernhf.infer.toy_mc.toy_run import ToyRun

EDGES = np.linspace(100, 160, 61)
TEMPLATE = 900 * np.exp(-(EDGES[:-1] - 100) / 40)
MASSES = np.linspace(106, 154, 25)


def spectrum(signal=0, *, seed=1, template=TEMPLATE, order=2, mean="mass"):
    expected = template + signal * brute.gaussian_peak(EDGES, 126, 2)
    peak = formula("s", {"type": "gaussian", "mean": mean, "sigma": 2}, 100, modifier("mu"))
    continuum = sample("b", template, *([] if order is None else [polynomial(order)]))
    return bernhf.Workspace(
        one_channel(
            [continuum, peak],
            np.random.default_rng(seed).poisson(expected),
            "mu",
            starts(mass=130) if mean == "mass" else [],
            axes=[{"name": "m", "unit": "GeV", "edges": EDGES.tolist()}],
        )
    )


def counts_of(workspace):
    return np.array([workspace["observations"][0]["data"]], dtype=float)


def peaks(masses):
    return [brute.gaussian_peak(EDGES, mass, 2) for mass in masses]


def test_each_point_is_what_the_verbs_give():
    workspace = spectrum(200)
    found = bernhf.search(workspace, "mass=110:150:5", toys=0)
    assert [point.value for point in found.points] == [110, 120, 130, 140, 150]
    for point in found.points:
        fixed = {"mass": point.value}
        limit = bernhf.limit(workspace, fixed=fixed)
        assert [point.observed, *point.expected] == pytest.approx(
            [limit.observed, *limit.expected], rel=1e-4
        )
        assert point.z == pytest.approx(bernhf.significance(workspace, fixed=fixed).z, abs=1e-5)
    assert (found.unit, found.orders) == ("GeV", {"shape": 2})


@pytest.fixture(scope="module")
def highest_q0():
    design = brute.bernstein_design(TEMPLATE, 2)
    toys = np.random.default_rng(5).poisson(TEMPLATE, (4000, 60)).astype(float)
    return brute.scan_q0(toys, design, peaks(MASSES)).max(axis=1)


@pytest.mark.parametrize("signal", [0, 220])
def test_the_global_p_value_is_that_of_a_brute_force_scan(highest_q0, signal):
    workspace = spectrum(signal)
    found = bernhf.search(workspace, {"mass": MASSES}, toys=8000)
    observed = brute.scan_q0(
        counts_of(workspace), brute.bernstein_design(TEMPLATE, 2), peaks(MASSES)
    )
    assert [point.q0 for point in found.points] == pytest.approx(observed[0], abs=1e-6)
    assert found.best.value == MASSES[observed.argmax()]
    wanted = (highest_q0 >= observed.max()).mean()
    error = np.sqrt(wanted * (1 - wanted) * (1 / 4000 + 1 / 8000))
    assert found.global_.p0 == pytest.approx(wanted, abs=3.5 * error)
    assert found.global_.asymptotic.z == pytest.approx(found.global_.z, abs=0.1)


@pytest.mark.parametrize("events", [6, 200])
def test_screening_misses_no_toy(events):
    """The very toys of the search, each fitted at every point by other code."""
    template = TEMPLATE * events / TEMPLATE.sum()
    workspace = spectrum(0.4 * events**0.5, template=template, order=None)
    found = bernhf.search(workspace, {"mass": MASSES}, toys=1000, point_toys=0)
    fitter = make_fitter(workspace.freeze_shapes({"mass": MASSES[0]}), Settings())
    null = fitter.model.vector({"mu": 0})
    toys = ToyRun(fitter, null, lambda drawn: {"counts": drawn.counts}).grow(1000)["counts"]
    highest = brute.known_background_q0(toys, template, peaks(MASSES)).max(axis=1)
    above = (highest >= max(point.q0 for point in found.points) - 1e-5).sum()
    assert found.global_.method == "toys"
    assert found.global_.p0 == pytest.approx((1 + above) / 1001)


def test_far_apart_points_are_separate_trials_and_near_ones_are_one():
    workspace = spectrum(500, order=None)
    apart = bernhf.search(workspace, "mass=106,126,146")
    assert (apart.global_.method, apart.best.z > 5) == ("asymptotic", True)
    assert apart.global_.p0 == pytest.approx(3 * apart.best.p0, rel=0.01)
    near = bernhf.search(workspace, "mass=125.99,126,126.01")
    assert near.global_.p0 == pytest.approx(near.best.p0, rel=0.05)


@pytest.mark.slow
def test_a_fine_scan_is_a_free_mass():
    workspace = spectrum(450).with_parameter("mass", bounds=[106, 154])
    found, free = bernhf.search(workspace, "mass=106:154:121"), bernhf.significance(workspace)
    assert found.global_.z == pytest.approx(free.z, abs=0.02)


@pytest.mark.slow
def test_events_agree_with_their_fine_binning():
    rng = np.random.default_rng(3)
    events = np.append(100 + 60 * rng.beta(1, 1.4, 600), rng.normal(126, 2, 25))
    peak = formula("s", {"type": "gaussian", "mean": 120, "sigma": 2}, 20, modifier("mu"))
    samples = [formula("b", {"type": "uniform"}, 600, polynomial(2)), peak]
    counts, edges = np.histogram(events, 240, (100, 160))
    unbinned, binned = (
        bernhf.search(one_channel(samples, seen, "mu", axes=[axis]), "mean=114:138:5", toys=400)
        for seen, axis in (
            (events, {"name": "m", "range": [100, 160]}),
            (counts, {"name": "m", "edges": edges.tolist()}),
        )
    )
    assert unbinned.best.value == binned.best.value == 126
    assert unbinned.best.z == pytest.approx(binned.best.z, abs=0.1)
    assert unbinned.global_.z == pytest.approx(binned.global_.z, abs=0.3)
    assert unbinned.global_.asymptotic.z == pytest.approx(binned.global_.asymptotic.z, abs=0.1)


def as_patchset(masses):
    background = bernhf.prune(spectrum(200, mean=130), samples="s", background_only=True)
    signals = {f"m{mass}": (mass, spectrum(200, mean=mass)) for mass in masses}
    return background, bernhf.PatchSet.create(background, signals, "mass")


def test_a_constant_a_parameter_and_a_patchset_give_one_answer():
    background, patchset = as_patchset([134, 118, 126])
    found = [
        bernhf.search(spectrum(200), "mass=118:134:3"),
        bernhf.search(spectrum(200, mean=130), "mean=118:134:3"),
        bernhf.search(background, patchset=patchset),
    ]
    for other in found[1:]:
        assert [p.value for p in other.points] == [118, 126, 134]
        assert [p.observed for p in other.points] == pytest.approx(
            [p.observed for p in found[0].points], rel=1e-4
        )
        assert other.global_.z == pytest.approx(found[0].global_.z, abs=0.15)


def test_a_failed_point_does_not_stop_the_scan():
    background, patchset = as_patchset([118, 126, 134])
    document = patchset.to_dict()
    document["patches"][0]["patch"].append({"op": "remove", "path": "/nowhere"})
    found = bernhf.search(background, patchset=document, toys=0)
    assert [point.observed is None for point in found.points] == [True, False, False]
    assert found.failures[0].startswith("point m118")
    assert found.global_.z > 0


@pytest.mark.slow
def test_the_envelope_at_each_point():
    workspace = spectrum(200)
    found = bernhf.search(workspace, "mass=112,126", envelope=True, point_toys=0, toys=200)
    for point in found.points:
        wanted = bernhf.limit(workspace, fixed={"mass": point.value}, envelope=True, toys=0)
        assert point.observed == pytest.approx(wanted.observed, rel=1e-3)
    assert found.global_.z < found.best.z


def test_a_margin_selects_first():
    workspace = spectrum(200, mean=130)
    found = bernhf.search(workspace, "mean=126", margin=3, toys=0)
    selection = bernhf.select_order(workspace)
    assert found.orders == selection.used
    assert found.points == bernhf.search(selection.workspace, "mean=126", toys=0).points


def test_a_blinded_search_is_expected_only():
    workspace = spectrum(200).with_mask("c", (120, 132))
    found = bernhf.search(workspace, "mass=110,126,150", toys=0)
    assert [point.failure is not None for point in found.points] == [False, True, False]
    assert "--asimov" in found.failures[0]
    expected = bernhf.search(workspace, "mass=110,126,150", asimov=True)
    assert expected.global_ is None
    for point in expected.points:
        assert point.observed == pytest.approx(point.expected[2], rel=1e-3)
        assert point.z == pytest.approx(stats.norm.isf(0.025) / point.expected[2], rel=0.03)


@pytest.mark.slow
def test_the_command(cli, tmp_path):
    bernhf.save(spectrum(200), path := tmp_path / "w.json")
    words = ["search", path, "--scan", "mass=110:150:11", "--toys", 500]
    found = json.loads(cli(*words, "--json").stdout)
    assert {"value", "p0", "z", "observed", "expected"} <= found["points"][0].keys()
    assert found["best"]["value"] == 126
    assert found["best"]["p0"] < found["global"]["p0"]
    assert json.loads(cli(*words, "--json", "-j", 2).stdout) == found
    assert "Largest excess, at mass = 126" in cli(*words, "-o", tmp_path / "out.csv").stdout
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    assert [float(row["observed"]) for row in rows] == [p["observed"] for p in found["points"]]


def test_an_interrupted_search_resumes(tmp_path):
    class Output(type(tmp_path)):
        """A file that the user interrupts the writing of, once all points are done."""

        def __fspath__(self):
            resume = tmp_path / "out.json.resume"
            if resume.exists() and resume.read_text().count("\n") == 3:
                raise KeyboardInterrupt
            return str(self)

    workspace = spectrum(200)
    with pytest.raises(KeyboardInterrupt):
        bernhf.search(workspace, "mass=110:150:3", output=Output(tmp_path / "out.json"), toys=0)
    found = bernhf.search(workspace, "mass=110:150:5", output=tmp_path / "out.json", toys=0)
    assert found.resumed == 3
    assert found.points == bernhf.search(workspace, "mass=110:150:5", toys=0).points
    assert [path.name for path in tmp_path.iterdir()] == ["out.json"]


@pytest.mark.parametrize(
    ("scan", "words"),
    [
        ("mass=110:150", "cannot be read"),
        ("mass=150:110:5", "does not rise"),
        ("mass=1:2:1000000000", "Give 1 to 2000"),
        ("110:150:5", "needs a name"),
        ("mass=nan", "finite"),
        ("mas=110:150:5", "Did you mean 'mass'"),
        ("mu=0:1:5", "is the POI"),
        ("mass=10:50:5", "axis"),
        (None, "either a scan or a patchset"),
    ],
)
def test_a_bad_scan_is_refused(scan, words):
    with pytest.raises(bernhf.InputError, match=words):
        bernhf.search(spectrum(), scan)


@pytest.mark.slow
def test_a_spurious_signal_term_moves_with_the_signal():
    """A constrained term of the signal's shape adds its size to the error, in quadrature."""
    plain, with_term = (
        bernhf.search(workspace, "mass=112,130,146", asimov=True)
        for workspace in (spectrum(), spectrum().add_spurious_signal(0.5))
    )
    for before, after in zip(plain.points, with_term.points, strict=True):
        wanted = np.hypot(before.expected[2], stats.norm.isf(0.025) * 0.5)
        assert after.expected[2] == pytest.approx(wanted, rel=0.01)
    plain, with_term = (
        bernhf.search(workspace, "mass=110:150:11", toys=500)
        for workspace in (spectrum(300), spectrum(300).add_spurious_signal(0.5))
    )
    assert with_term.global_.z < with_term.best.z < plain.best.z - 0.3
    assert with_term.global_.z == pytest.approx(with_term.global_.asymptotic.z, abs=0.25)


def test_a_cluster_gives_the_same_result():
    distributed = pytest.importorskip("distributed")
    how = {"n_workers": 1, "processes": False, "dashboard_address": None, "host": "127.0.0.1"}
    arguments = spectrum(200), "mass=110:150:5"
    with distributed.LocalCluster(protocol="tcp", **how) as cluster:
        found = bernhf.search(*arguments, toys=300, scheduler=cluster.scheduler_address)
    assert found == bernhf.search(*arguments, toys=300)
