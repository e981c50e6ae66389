"""One small workspace that uses every part of the format, for tests of reading and checking."""

import jsonpatch

MASKED_COUNT = 7654321


def modifier(name, kind, data=None):
    return {"name": name, "type": kind, "data": data}


def small_workspace():
    """Return channels 'sr' (masked), 'cr' (plain pyhf), 'map' (two axes) and 'peak' (unbinned)."""
    sr = {
        "name": "sr",
        "axes": [{"name": "m", "unit": "GeV", "edges": [100, 110, 130, 160]}],
        "mask": [False, True, False],
        "samples": [
            {
                "name": "bkg",
                "data": [90, 80.0, 55],
                "modifiers": [
                    modifier("poly", "bernstein", {"order": 2}),
                    modifier("jes", "normsys", {"lo": 0.9, "hi": 1.1}),
                    modifier("jes", "histosys", {"lo_data": [85, 80, 57], "hi_data": [95, 80, 53]}),
                    modifier("stat", "staterror", [3, 2, 2]),
                ],
            },
            {
                "name": "sig",
                "shape": {"type": "gaussian", "mean": "m0", "sigma": 5},
                "yield": 10,
                "modifiers": [modifier("mu", "normfactor"), modifier("lumi", "lumi")],
            },
        ],
    }
    cr_modifiers = [modifier("free", "shapefactor"), modifier("sys", "shapesys", [2, 0])]
    cr = {"name": "cr", "samples": [{"name": "bkg", "data": [20, 0], "modifiers": cr_modifiers}]}
    surface = modifier("tf", "bernstein", {"order": [1, 1], "normalized": True})
    grid = {
        "name": "map",
        "axes": [{"edges": [0, 1, 2]}, {"edges": [0, 5, 10]}],
        "samples": [{"name": "qcd", "data": [4, 5, 6, 7], "modifiers": [surface]}],
    }
    line = {"type": "gaussian", "mean": "m0", "sigma": "width"}
    peak = {
        "name": "peak",
        "axes": [{"range": [100, 160]}],
        "extended": False,
        "samples": [{"name": "line", "shape": line, "yield": 3, "modifiers": []}],
    }
    settings = [
        {"name": "lumi", "inits": [1], "bounds": [[0.5, 2]], "auxdata": [1], "sigmas": [0.02]},
        {"name": "m0", "inits": [125], "auxdata": [125], "sigmas": [1]},
        {"name": "width", "inits": [4]},
        {"name": "poly[0]", "fixed": True},
    ]
    return {
        "version": "1.0.0",
        "bernhf": 1,
        "metadata": {"note": "\u00b5 \u2192 \u03c4", "tags": [1, None, {"a": []}]},
        "channels": [sr, cr, grid, peak],
        "observations": [
            {"name": "sr", "data": [95, MASKED_COUNT, 47]},
            {"name": "cr", "data": [18, 0]},
            {"name": "map", "data": [4, 5, 6, 7]},
            {"name": "peak", "events": [100, 124.5, 160]},
        ],
        "measurements": [{"name": "fit", "config": {"poi": "mu", "parameters": settings}}],
    }


def put(path, value):
    """Return the patch operation that sets a key or replaces an item, or appends at '-'."""
    return {
        "op": "replace" if path.split("/")[-1].isdigit() else "add",
        "path": path,
        "value": value,
    }


def drop(path):
    return {"op": "remove", "path": path}


def changed(*operations):
    """Return the small workspace as a dict, patched by the jsonpatch library."""
    return jsonpatch.apply_patch(small_workspace(), list(operations))
