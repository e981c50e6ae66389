"""The compiled pyhf model has our likelihood, constants included."""

import numpy as np
import pyhf
import pytest
from helpers.direct_likelihood import expected, twice_nll
from helpers.random_workspaces import random_workspace

from bernhf import Model
from bernhf.compiler import compile_workspace


def position(model, compilation, name):
    group, index = compilation.names[name]
    return model.config.par_slice(group).start + index


def check(workspace, seed=0):
    """Compare with the direct likelihood, and with `Model`'s, at random points."""
    compilation = compile_workspace(workspace)
    model, data = compile_workspace(workspace).pyhf_model_and_data()
    where = [position(model, compilation, name) for name in compilation.names]
    assert sorted(where) == list(range(model.config.npars))
    ours = Model(workspace)
    assert set(ours.parameters.names) == {*compilation.names, *compilation.constants}
    rows = [ours.parameters.index(name) for name in compilation.names]
    assert (
        np.array(model.config.suggested_init())[where].tolist()
        == ours.parameters.start[rows].tolist()
    )
    assert (
        np.array(model.config.suggested_fixed())[where].tolist()
        == ours.parameters.fixed[rows].tolist()
    )
    rng = np.random.default_rng(seed)
    for _ in range(2):
        point = model.config.suggested_init() + rng.uniform(-0.2, 0.2, model.config.npars)
        for name, kind in model.config.modifiers:
            if kind in ("normsys", "histosys"):
                point[model.config.par_slice(name)] = rng.uniform(-1.5, 1.5)
        values = dict(zip(compilation.names, point[where], strict=True)) | compilation.constants
        assert all((rates > 0).all() for _, rates in expected(workspace, values).values())
        stock = pytest.approx(-2 * model.logpdf(point, data)[0], rel=1e-11, abs=1e-10)
        assert twice_nll(workspace, values) == stock
        assert ours.twice_nll(values) == stock
    return compilation, model


def modifier(name, kind, data=None):
    return {"name": name, "type": kind, "data": data}


def sample(name, data, *modifiers):
    return {"name": name, "data": data, "modifiers": list(modifiers)}


def assemble(*channels, poi="mu", parameters=()):
    return {
        "version": "1.0.0",
        "channels": list(channels),
        "observations": [{"name": c["name"], "data": [31, 24, 17, 12]} for c in channels],
        "measurements": [{"name": "fit", "config": {"poi": poi, "parameters": list(parameters)}}],
    }


SHAPE = modifier("shape", "bernstein", {"order": 2})
SIGNAL = sample("signal", [1, 4, 4, 1], modifier("mu", "normfactor"))


@pytest.mark.parametrize("seed", range(60))
def test_random_workspaces(seed):
    check(random_workspace(seed), seed)


@pytest.mark.parametrize("seed", range(8))
def test_stock_pyhf_reads_the_output(seed):
    workspace = random_workspace(seed)
    stock = pyhf.Workspace(compile_workspace(workspace).spec)
    model, (ours, data) = stock.model(), compile_workspace(workspace).pyhf_model_and_data()
    assert stock.data(model) == data
    assert model.config.poi_name == "mu"
    start = model.config.suggested_init()
    assert model.logpdf(start, data) == ours.logpdf(start, data)
    bounds = np.array(model.config.suggested_bounds())
    assert np.isfinite(bounds).all()
    assert ((bounds[:, 0] <= start) & (start <= bounds[:, 1])).all()


@pytest.mark.parametrize(
    ("setting", "fixed"),
    [
        ({}, [False, True, False, True]),
        ({"fixed": False}, [False] * 4),
        ({"fixed": True}, [True] * 4),
    ],
)
def test_dead_shapesys_bins_are_fixed_as_in_pyhf(setting, fixed):
    errors = modifier("g", "shapesys", [3, 0, 2, 1])
    channel = {"name": "SR", "samples": [sample("b", [30, 20, 15, 0], SHAPE, errors), SIGNAL]}
    compilation, model = check(assemble(channel, parameters=[{"name": "g", **setting}]))
    where = [position(model, compilation, f"g[{i}]") for i in range(4)]
    assert [model.config.suggested_fixed()[i] for i in where] == fixed
    assert [list(model.config.suggested_bounds()[i]) for i in where] == [[1e-10, 10]] * 4


def test_a_shapefactor_shared_under_different_masks():
    free = sample("qcd", [30, 20, 15, 10], modifier("free", "shapefactor"))
    masks = {"a": [False, True, False, True], "b": [False, False, True, True]}
    channels = [{"name": n, "mask": mask, "samples": [free, SIGNAL]} for n, mask in masks.items()]
    inits = [{"name": "free", "inits": [1.1, 1.2, 1.3, 1.4]}]
    compilation, model = check(assemble(*channels, parameters=inits))
    starts = {
        n: model.config.suggested_init()[position(model, compilation, n)] for n in compilation.names
    }
    assert starts == {"mu": 1, "free[0]": 1.1, "free[1]": 1.2, "free[2]": 1.3}


def test_staterror_where_the_normalized_pieces_add_up_to_less_than_nothing():
    tilt = modifier("shape", "bernstein", {"order": 3, "normalized": True})
    errors = modifier("mc", "staterror", [1, 1, 0, 1])
    samples = [
        sample("b", [10, 20, 15, 60], tilt, errors),
        sample("interference", [-8, 0, 0, 0], errors),
        sample("other", [20, 5, 5, 5]),
        SIGNAL,
    ]
    compilation, model = check(assemble({"name": "SR", "samples": samples}))
    fixed = [
        model.config.suggested_fixed()[position(model, compilation, f"mc[{i}]")] for i in range(4)
    ]
    assert fixed == [False, False, True, False]


def test_generated_names_avoid_the_users():
    errors = modifier("g", "shapesys", [3, 0, 2, 1])
    samples = [
        sample("b", [30, 20, 15, 9], SHAPE, errors),
        sample("b_shape[0]", [1, 1, 1, 1], modifier("g_part1", "normfactor")),
        sample("constraint", [1, 1, 1, 1]),
    ]
    others = [{"name": n, "samples": [SIGNAL]} for n in ("SR_part1", "g_part1__constraint")]
    absent = [{"name": "g_part2", "inits": [7]}]
    compilation, model = check(
        assemble({"name": "SR", "samples": samples}, *others, parameters=absent)
    )
    assert len(model.config.channels) == 6
    assert absent[0] in compilation.spec["measurements"][0]["config"]["parameters"]
    assert "g_part2" not in model.config.parameters


def test_a_fixed_shape_parameter_is_a_constant():
    peak = {"name": "peak", "shape": {"type": "gaussian", "mean": "m0", "sigma": 0.2}, "yield": 9}
    peak["modifiers"] = [modifier("mu", "normfactor")]
    channel = {
        "name": "SR",
        "axes": [{"name": "m", "edges": [0, 0.2, 0.5, 0.7, 1]}],
        "samples": [sample("b", [30, 20, 15, 9], SHAPE), peak],
    }
    compilation, _ = check(
        assemble(channel, parameters=[{"name": "m0", "inits": [0.4], "fixed": True}])
    )
    assert compilation.constants == {"m0": 0.4}


def test_a_coefficient_as_the_poi():
    channel = {"name": "SR", "samples": [sample("b", [30, 20, 15, 9], SHAPE)]}
    compilation, model = check(assemble(channel, poi="shape[1]"))
    assert model.config.poi_index == position(model, compilation, "shape[1]")


def test_a_wholly_masked_channel_leaves_its_constraints_but_no_bins():
    shifts = {"lo_data": [1, 3, 3, 1], "hi_data": [1, 5, 5, 1]}
    own = [modifier("jes", "histosys", shifts), modifier("mc", "staterror", [1, 1, 1, 1])]
    blind = [
        SIGNAL,
        sample("rare", [1, 4, 4, 1], modifier("tilt", "bernstein", {"order": 1}), *own),
    ]
    channels = [
        {"name": "SR", "mask": [True] * 4, "samples": blind},
        {"name": "CR", "samples": [sample("b", [30, 20, 15, 9], SHAPE)]},
    ]
    compilation, _ = check(assemble(*channels))
    assert compilation.bins == {"CR": ("CR", (0, 1, 2, 3))}


def test_a_default_start_moves_inside_stated_bounds():
    channel = {"name": "SR", "samples": [sample("b", [30, 20, 15, 9], SHAPE), SIGNAL]}
    bounds = [{"name": name, "bounds": [[2, 5]]} for name in ("mu", "shape[1]")]
    _, model = check(assemble(channel, parameters=bounds))
    assert sorted(model.config.suggested_init()) == [1, 1, 2, 2]
