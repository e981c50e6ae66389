"""Toy studies, the review, and unbinned fits."""

import os

import numpy as np
import peers
import pyhf
from iminuit import Minuit, cost
from measure import (
    ALL_CORES,
    MISSING,
    SHARED,
    agree,
    clock,
    command,
    example,
    installed,
    table,
    versus,
)
from scipy.special import ndtr

import bernhf

_N = 100_000


def _nextstat(spec, truth, ours):
    import nextstat

    model = peers.nextstat_model(spec)
    names = model.parameter_names()
    seconds, fits = clock(
        lambda: nextstat.fit_toys(model, [truth[n] for n in names], n_toys=2000, seed=1)
    )
    agree(
        "toys",
        ours.parameters[names[0]].spread / np.std([fit.parameters[0] for fit in fits]),
        1,
        0.08,
    )
    return seconds / 2000


def _jax(spec, truth, ours):
    with peers.pyhf_jax(spec) as (model, _):
        start, rng = [truth[name] for name in model.config.par_order], np.random.default_rng(1)
        rates = np.asarray(model.expected_data(start))
        seconds, fits = clock(
            lambda: [
                pyhf.infer.mle.fit(rng.poisson(rates).astype(float), model, start)[0]
                for _ in range(300)
            ]
        )
    agree("toys", ours.parameters[model.config.par_order[0]].spread / np.std(fits), 1, 0.2)
    return seconds / 300


def _note(order):
    workspace = bernhf.load(example("note_example")).with_order("shape", order)
    model, spec = (
        bernhf.Model(workspace),
        peers.stock(workspace.with_parameter("shape", bounds=[[-10, 10]] * (order + 1))),
    )
    spec["measurements"][0]["config"]["poi"], truth = "shape[0]", bernhf.fit(model).values
    seconds, ours = clock(lambda: bernhf.toys(model, _N, errors=False))
    full, _ = clock(lambda: bernhf.toys(model, _N))
    found = [
        peer(spec, truth, ours) if installed(module) else MISSING
        for module, peer in (("nextstat", _nextstat), ("jax", _jax))
    ]
    cells = [c if isinstance(c, str) else 1e3 * c for c in versus(seconds / _N, *found)[:-1]]
    return [
        order,
        cells[0],
        1e6 * full / _N,
        *cells[1:],
        *(c if isinstance(c, str) else c / cells[0] for c in cells[1:]),
    ]


def _long_runs():
    arguments = "toys", example("note_example"), "--toys"
    seconds, memory, _ = command("bernhf", *arguments, 10**6, budget=0)
    yield ["a million toys, with errors", f"{seconds:.1f} s, {memory:.0f} MB"]
    one = os.sched_getaffinity(0)
    os.sched_setaffinity(0, ALL_CORES)
    times = [command("bernhf", *arguments, 10**7, "-j", jobs, budget=0)[0] for jobs in (1, 2)]
    os.sched_setaffinity(0, one)
    yield [
        "ten million, on one core and on two",
        f"{times[0]:.1f} s and {times[1]:.1f} s: {times[0] / times[1]:.2f}x",
    ]
    for name in ("cms-diphoton", "cms-4l"):
        model = bernhf.Model(bernhf.load(SHARED / "spectra" / f"{name}.json"))
        seconds, found = clock(lambda m=model: bernhf.toys(m, 10_000, errors=False), 0, warm=False)
        yield [
            f"10,000 toys of {name}",
            f"{seconds:.2f} s, {found.retried} retried, {found.failed} failed",
        ]
    workspace = bernhf.load(example("peak_search"))
    each = clock(lambda: bernhf.toys(workspace, _N, errors=False))[0] / _N
    seconds, review = clock(lambda: bernhf.review(workspace), 0, warm=False)
    ratio = seconds / (review.toy_fits * each)
    yield [
        "the default review of peak_search",
        f"{seconds:.1f} s: {ratio:.2f}x its {review.toy_fits:,} fits at {1e6 * each:.1f} us",
    ]


def toys():
    columns = [
        "order",
        "bernhf",
        "with errors",
        "NextStat",
        "pyhf + JAX",
        "ratio to NextStat",
        "ratio to JAX",
    ]
    table("One toy of note_example, drawn and fitted (us)", columns, map(_note, (2, 5)))
    table("Long runs", ["job", "result"], _long_runs())


def peak_events(size):
    """Return the unbinned example with about `size` fresh events."""
    workspace, k = bernhf.load(example("unbinned_peak")), size / 1000
    truth = {"s": 200 * k, "b": 800 * k, "mean": 3.1, "sigma": 0.04, "slope": -1.5}
    events = bernhf.Model(workspace).sample(truth, 1, np.random.default_rng(size)).events[0].x[0]
    for name, start in (("s", 100), ("b", 1000)):
        workspace = workspace.with_parameter(name, inits=[start * k], bounds=[[0, 5000 * k]])
    return workspace.with_observation("spectrum", events)


def _density(x, s, b, mean, sigma, slope):
    inside = ndtr((3.5 - mean) / sigma) - ndtr((2.5 - mean) / sigma)
    peak = np.exp(-0.5 * ((x - mean) / sigma) ** 2) * (s / (inside * sigma * (2 * np.pi) ** 0.5))
    return s + b, peak + np.exp(slope * (x - 2.5)) * (b * slope / np.expm1(slope))


def _unbinned(size):
    model = bernhf.Model(peak_events(size))
    function, p = cost.ExtendedUnbinnedNLL(model.data.events[0].x[0], _density), model.parameters

    def ours():
        result = bernhf.fit(model)
        return result.valid and result.values["s"], result.errors["s"]

    def theirs():
        minuit = Minuit(function, *p.start)
        minuit.limits = list(zip(p.lower, p.upper, strict=True))
        minuit.migrad().hesse()
        return minuit.values["s"], minuit.errors["s"]

    (mine, (value, error)), (other, answer) = clock(ours), clock(theirs)
    agree("unbinned value", value, answer[0], 0.05 * error)
    agree("unbinned error", error, answer[1], 0.01 * error)
    return [f"{size:,}", *versus(mine, other)]


def unbinned():
    table(
        "An unbinned fit with errors (ms)",
        ["events", "bernhf", "iminuit", "ratio"],
        map(_unbinned, (10**3, 10**5, 10**6)),
    )
