"""Products of sizes, and magnitudes: what is refused, and what real analyses need."""

import pytest
from helpers.small_workspace import changed, modifier, put

from bernhf import InputError, Workspace


def workspace(*channels):
    """Each channel is (bins, or bins on each of two axes; the modifiers of its one sample)."""
    document = {"version": "1.0.0", "channels": [], "observations": []}
    for i, (bins, modifiers) in enumerate(channels):
        data = [1] * (bins if isinstance(bins, int) else bins[0] * bins[1])
        channel = {
            "name": f"c{i}",
            "samples": [{"name": "s", "data": data, "modifiers": modifiers}],
        }
        if not isinstance(bins, int):
            channel["axes"] = [{"edges": list(range(n + 1))} for n in bins]
        document["channels"].append(channel)
        document["observations"].append({"name": f"c{i}", "data": data})
    return document | {"measurements": [{"name": "m", "config": {"poi": "", "parameters": []}}]}


def factors(n):
    return [modifier(f"k{i}", "normfactor") for i in range(n)]


def polynomial(order, name="p"):
    return modifier(name, "bernstein", {"order": order})


def shared_shapefactor(channels, bins):
    own = modifier("mc", "staterror", [0.1] * bins)
    return workspace(*[(bins, [modifier("free", "shapefactor"), own])] * channels)


TOO_LARGE = {
    "derivatives of bins by 4,000": lambda: workspace((30_000, factors(4000))),
    "basis functions": lambda: workspace(((100, 100), [polynomial([40, 40])])),
    "terms in the product": lambda: workspace((5, [polynomial(40, n) for n in "pqr"])),
    "numbers in the terms": lambda: workspace((4000, [polynomial(20, n) for n in "pqr"])),
    "by 4,000 coefficients": lambda: workspace(
        *[(20, [polynomial(3, f"p{i}"), polynomial(3, f"q{i}")]) for i in range(500)], (5000, [])
    ),
    "1,001 are coupled": lambda: shared_shapefactor(1000, 60),
    "steps to solve": lambda: shared_shapefactor(500, 30),
    "unbinned samples": lambda: changed(put("/channels/3/samples/0/modifiers", factors(4000))),
}


@pytest.mark.parametrize("words", TOO_LARGE)
def test_a_product_of_sizes_is_refused(words):
    with pytest.raises(InputError, match=f"{words}.* over the limit"):
        Workspace(TOO_LARGE[words]())


@pytest.mark.slow
def test_large_real_models_are_accepted():
    mc = modifier("mc", "staterror", [0.1] * 500_000)
    for document in [
        workspace((500_000, [polynomial(10), mc, *factors(20)])),
        workspace(*[(20, [polynomial(6, f"p{i}"), *factors(200)]) for i in range(500)]),
        shared_shapefactor(500, 20),
    ]:
        assert len(Workspace(document)["channels"]) == len(document["channels"])


@pytest.mark.parametrize(
    ("path", "value", "place"),
    [
        ("/channels/0/samples/0/data/2", 10**25, "sample 'bkg', data, bin 2"),
        ("/channels/0/samples/0/modifiers/1/data/lo", 1e-300, "modifier 'jes', lo"),
        ("/channels/0/samples/0/modifiers/1/data/hi", 1e300, "modifier 'jes', hi"),
        ("/channels/0/samples/0/modifiers/2/data/hi_data/0", -1e300, "hi_data, bin 0"),
        ("/channels/0/samples/0/modifiers/3/data/0", 1e300, "modifier 'stat', bin 0"),
        ("/channels/0/samples/1/yield", 1e16, "sample 'sig', yield"),
        ("/channels/0/samples/1/shape/sigma", 1e-300, "shape, sigma"),
        ("/channels/2/axes/0/edges", [0, 1e-300, 2e-300], "edges, width"),
        ("/observations/0/data/1", 1.234e300, "observation 'sr', bin 1"),
        ("/measurements/0/config/parameters/1/sigmas/0", 1e-300, "'m0', sigmas"),
        ("/measurements/0/config/parameters/1/inits/0", 1e300, "'m0', inits"),
        ("/measurements/0/config/parameters/-", {"name": "mu", "bounds": [[1e20, 1e30]]}, "bounds"),
    ],
)
def test_an_absurd_magnitude_is_refused(path, value, place):
    with pytest.raises(InputError, match="the limit of 1e") as caught:
        Workspace(changed(put(path, value)))
    (problem,) = caught.value.problems
    assert problem.place.endswith(place)
    assert "1.234" not in str(problem)  # that count is masked


def test_tiny_yields_and_wide_bounds_are_accepted():
    wide = {"name": "mu", "bounds": [[-1e300, 1e300]]}
    document = changed(
        put("/channels/0/samples/0/data/0", 1e-300),
        put("/measurements/0/config/parameters/-", wide),
    )
    assert Workspace(document).to_dict() == document


@pytest.mark.parametrize(("bad", "count"), [([20_000], 1), ([3, 600], 2), (range(30_000), 101)])
def test_wrong_types_are_found_anywhere_in_a_long_list(bad, count):
    document = workspace((30_000, []))
    counts = document["observations"][0]["data"] = [1] * 30_000
    for i in bad:
        counts[i] = "4711"
    with pytest.raises(InputError, match=f"bin {bad[0]}: must be a number") as caught:
        Workspace(document)
    assert len(caught.value.problems) == count
    assert "4711" not in str(caught.value)
