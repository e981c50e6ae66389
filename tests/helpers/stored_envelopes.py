"""Stored envelopes written out in full, and their minimum over every combination."""

import itertools

import numpy as np

import bernhf
from bernhf.infer.minimization.datasets import make_fitter
from bernhf.infer.options import Settings

EDGES = np.linspace(100, 180, 41)
X = (EDGES[1:] + EDGES[:-1]) / 2
FORMS = ((1, False), (2, False), (4, False), (1, True), (2, True))


def _unit(name):
    return {"name": name, "inits": [0], "auxdata": [0], "sigmas": [1]}


def stored_envelope(
    count, *, seed=0, events=4000, mu=1, forms=FORMS, kind="linear", free_mass=False, lowest=-20
):
    """Return `count` categories, each with a choice among (order, exponential) polynomials.

    The signal has a shared rate and mass scale, and a resolution in each category. A `kind` of
    "staterror" adds per-bin parameters, "events" is unbinned, and "one choice" ties all categories.
    """
    rng, channels, observations = np.random.default_rng(seed), [], []
    settings = [{"name": "mu", "bounds": [[lowest, 20]]}, _unit("scale")]
    settings.append({"name": "MH", "inits": [130], "bounds": [[120, 140]], "fixed": not free_mass})
    size = 1.3 * events**0.5
    for c in range(count):
        base = {"shape": {"type": "exponential", "slope": -1 / 35}, "yield": events}
        others = []
        if kind == "staterror":
            template = events * np.exp(-X / 35) / np.exp(-X / 35).sum()
            base = {"data": template}
            others = [{"name": f"stat{c}", "type": "staterror", "data": 0.02 * template}]
        samples = []
        for k, (order, exponential) in enumerate(forms):
            data = {"order": order, **({"exponential": True} if exponential else {})}
            polynomial = {"name": f"p{c}_{k}", "type": "bernstein", "data": data}
            form = {
                "choice": "all" if kind == "one choice" else f"choice{c}",
                "index": k,
                "name": f"{'exponential' if exponential else 'order'} {order}",
                "penalty": 0 if order is None else order + 1,
            }
            modifiers = [polynomial, *others]
            samples.append({"name": "continuum", **base, "modifiers": modifiers, "form": form})
        up = 1.3 if c % 2 else 0.8
        shape = {
            "type": "gaussian",
            "mean": {"expr": "MH * (1 + 0.005 * scale)"},
            "sigma": {"expr": f"4 * 1.15**resolution{c}"},
        }
        modifiers = [
            {"name": "mu", "type": "normfactor", "data": None},
            {"name": "migration", "type": "normsys", "data": {"hi": up, "lo": 1 / up}},
        ]
        samples.append({"name": "signal", "shape": shape, "yield": size, "modifiers": modifiers})
        settings.append(_unit(f"resolution{c}"))
        x = (
            100 * (1 + rng.pareto(3, 20 * events))
            if c % 2
            else 100 + rng.exponential(28, 20 * events)
        )
        x = np.append(x[x < 180][: rng.poisson(events)], rng.normal(130, 4, rng.poisson(mu * size)))
        if kind == "events":
            axis, seen = {"range": [100, 180]}, {"events": x}
        else:
            axis, seen = {"edges": EDGES}, {"data": np.histogram(x, EDGES)[0]}
        channels.append({"name": f"cat{c}", "axes": [{"name": "m", **axis}], "samples": samples})
        observations.append({"name": f"cat{c}", **seen})
    measurement = {"name": "fit", "config": {"poi": "mu", "parameters": settings}}
    parts = {"channels": channels, "observations": observations, "measurements": [measurement]}
    return bernhf.Workspace({"version": "1.0.0", **parts})


def plain_workspaces(workspace):
    """Yield each combination as (its forms by choice, an ordinary workspace, its penalty)."""
    spec, forms = workspace.to_dict(), {}
    for sample in (s for channel in spec["channels"] for s in channel["samples"] if "form" in s):
        forms.setdefault(sample["form"]["choice"], {})[sample["form"]["index"]] = sample["form"]
    for chosen in itertools.product(*(by_index.values() for by_index in forms.values())):
        channels = [
            {
                **channel,
                "samples": [
                    {key: value for key, value in sample.items() if key != "form"}
                    for sample in channel["samples"]
                    if sample.get("form", chosen[0]) in chosen
                ],
            }
            for channel in spec["channels"]
        ]
        names = {form["choice"]: form["name"] for form in chosen}
        penalty = sum(form["penalty"] for form in chosen)
        yield names, bernhf.Workspace({**spec, "channels": channels}), penalty


class BruteForce:
    """The ordinary fit of every combination."""

    def __init__(self, workspace, **options):
        self.combinations = [
            (make_fitter(plain, Settings(**options)), penalty)
            for _, plain, penalty in plain_workspaces(workspace)
        ]

    def deviance(self, toys=None, **held):
        """Return the lowest penalised deviance of the data or of toys, with some values held."""
        deviances = []
        for fitter, penalty in self.combinations:
            hold = {fitter.model.parameters.index(name): value for name, value in held.items()}
            fits = fitter.search(fitter.best.values, hold, toys=toys)
            assert (fits.converged | np.isinf(fits.deviance)).all()
            deviances.append(fits.deviance + penalty)
        return np.min(deviances, axis=0)
