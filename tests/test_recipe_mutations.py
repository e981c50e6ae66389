"""A mutated recipe builds, or gives an InputError or a failed fit: no traceback or warning.

Set MUTATIONS to run more than the usual number of cases.
"""

import copy
import json
import os
import random
import re
import warnings

import numpy as np
import pytest
from helpers.mutations import NAMES, NUMBERS, drop_value, replace_value, slots

import bernhf
from bernhf.spec import read_json, schema_path

CASES = int(os.environ.get("MUTATIONS", "40"))
MUTANTS_PER_CASE = 5
#: What may stand for a word or a number inside a string, such as "gaussian:mean=M,sigma=5%".
WORDS = [*map(str, NUMBERS), "", "nan", "inf", "x", "mu", "{mass}", "{channel}", "{", "%", ":", "*"]

SEARCH = {
    "data": "spectrum.csv:data",
    "shape": "dijet:sqrt_s=13000",
    "coordinates": "log(x)",
    "signal": "gaussian:mean=M,sigma=5%,yield=100",
    "parameters": [{"name": "M", "inits": [125], "fixed": True}],
}
MEASUREMENT = {
    "data": {"events": "data.csv:m"},
    "axis": "m",
    "unit": "GeV",
    "range": [100, 160],
    "bins": 30,
    "mask": [120, 130],
    "shape": "exponential",
    "order": 2,
    "labels": {"MH": "$m_H$"},
    "groups": {"detector": ["energy", "resolution_*"]},
    "signals": {
        "ggH": {
            "events": "{sample}_{mass}.csv:m",
            "weights": "weight",
            "scale": 138,
            "fit": "gaussian",
            "masses": [120, 125, 130],
            "mass": "MH",
            "variations": {
                "energy": {"up": "ggH_125.csv:m_up", "down": "ggH_125.csv:m_down"},
                "resolution_{channel}": {"resolution": "5%", "scale": 0.003},
                "luminosity": {"rate": "1.6%"},
            },
        }
    },
    "channels": {"untagged": {}, "dijet": {"signals": {"ggH": {"scale": 0.4}}}},
}
TEMPLATES = {
    "data": "spectrum.csv:data",
    "order": 1,
    "normalized": True,
    "polynomial": ["top"],
    "backgrounds": {
        "top": {
            "source": ["0.5*spectrum.csv:top", {"source": "spectrum.csv:top", "scale": "2 * 0.25"}],
            "normfactor": "k",
            "staterror": "mc",
            "variations": {
                "rate": {"up": 1.05, "down": 0.95},
                "jes": {"up": "1.1*spectrum.csv:top", "down": "0.9*spectrum.csv:top"},
            },
            "modifiers": [{"name": "xs", "type": "normsys", "data": {"lo": 0.9, "hi": 1.1}}],
        },
        "fakes": {"type": "formula", "expr": "exp(-x / 50)", "yield": 40},
    },
    "channels": {
        "low": {"range": "100:120", "rebin": 2, "polynomial_name": "tilt"},
        "high": {
            "bins": [120, 124, 130, 140, 160],
            "signal": {"type": "gaussian", "mean": "mass", "sigma": 2.5, "yield": 250},
        },
    },
    "poi": "mu",
    "parameters": [{"name": "mass", "inits": [140], "auxdata": [140], "sigmas": [0.5]}],
}
TRANSFER = {
    "axis": "m",
    "keep": {"log(m)": [4.65, 5.05]},
    "order": [1],
    "bin_position": 0.3,
    "simulated_transfer": {
        "pass": {"events": "data.csv:m"},
        "fail": {"events": "data.csv:m", "scale": 3},
        "order": 1,
    },
    "channels": {
        "fail": {"data": "spectrum.csv:data"},
        "pass": {"data": {"events": "data.csv:m"}, "transfer": "fail", "mask": "120:130"},
    },
    "bins": list(range(100, 161, 10)),
}
RECIPES = {"search": SEARCH, "measure": MEASUREMENT, "templates": TEMPLATES, "transfer": TRANSFER}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The sources that the recipes name."""
    folder, rng = tmp_path_factory.mktemp("recipes"), np.random.default_rng(0)

    def write(name, **columns):
        rows = np.column_stack(list(columns.values()))
        np.savetxt(folder / name, rows, "%.6g", ",", header=",".join(columns), comments="")

    low = np.arange(100, 160, 2)
    top = 900 * np.exp(-(low - 100) / 30)
    write("spectrum.csv", low=low, high=low + 2, data=rng.poisson(top), top=top, top_error=top / 50)
    write("data.csv", m=100 + rng.exponential(30, 1000))
    for mass in (120, 125, 130):
        m = rng.normal(mass, 2, 300)
        write(f"ggH_{mass}.csv", m=m, m_up=1.003 * m, m_down=0.997 * m, weight=np.full(300, 1e-3))
    return folder


def edit_text(recipe, rng):
    node, key = rng.choice([(n, k) for n, k in slots(recipe) if isinstance(n[k], str)])
    parts = re.split(r"([\w.]+)", node[key])
    parts[rng.randrange(len(parts))] = rng.choice(WORDS)
    node[key] = "".join(parts)


def set_number(recipe, rng):
    numbers = [(n, k) for n, k in slots(recipe) if type(n[k]) in (int, float)]
    node, key = rng.choice(numbers or list(slots(recipe)))
    node[key] = rng.choice(NUMBERS) * rng.choice([1, 1, -1])


def rename_key(recipe, rng):
    node, key = rng.choice([(n, k) for n, k in slots(recipe) if isinstance(n, dict)])
    node[rng.choice([*NAMES, "continuum", "signal", "{mass}"])] = node.pop(key)


def add_key(recipe, rng):
    """Give any mapping a key that the schema knows, with a value from any of the recipes."""
    schema = read_json(schema_path("recipe"))
    keys = [key for node, name in slots(schema) if name == "properties" for key in node[name]]
    key, known = rng.choice(keys), list(slots(RECIPES))
    values = [node[name] for node, name in known if name == key] or [True, 2, "ignore", ","]
    mappings = [node[name] for node, name in slots([recipe]) if isinstance(node[name], dict)]
    rng.choice([recipe, rng.choice(mappings)])[key] = copy.deepcopy(rng.choice(values))


def build(recipe, folder):
    (folder / "recipe.json").write_text(json.dumps(recipe))
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        return bernhf.build(recipe=folder / "recipe.json")


def mutant(rng):
    recipe = copy.deepcopy(rng.choice(list(RECIPES.values())))
    mutations = [*[edit_text, set_number, add_key, replace_value] * 2, rename_key, drop_value]
    for mutation in rng.choices(mutations, k=rng.choice([1, 1, 2])):
        mutation(recipe, rng)
    return recipe


@pytest.mark.parametrize("name", RECIPES)
def test_the_recipes_build_before_any_mutation(name, folder):
    assert bernhf.fit(build(RECIPES[name], folder), asimov=True).converged


@pytest.mark.parametrize("seed", range(CASES))
def test_a_mutated_recipe_builds_or_gives_an_input_error(seed, folder):
    rng = random.Random(seed)
    for _ in range(MUTANTS_PER_CASE):
        try:
            workspace = build(mutant(rng), folder)
        except bernhf.BernhfError as error:
            refusal = error
        else:
            assert bernhf.Model(workspace).layout.channels
            continue
        assert isinstance(refusal, bernhf.InputError) or "fit" in str(refusal)
