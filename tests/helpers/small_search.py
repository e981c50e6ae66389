"""A small search with a polynomial: its background, and patches that add a peak."""

import bernhf


def peak_patch(peak, size=12.0):
    data = [size / (1 + 3 * (i - peak) ** 2) for i in range(6)]
    sample = {
        "name": "signal",
        "data": data,
        "modifiers": [{"name": "mu", "type": "normfactor", "data": None}],
    }
    return [{"op": "add", "path": "/channels/0/samples/0", "value": sample}]


def background_only():
    continuum = {
        "name": "continuum",
        "data": [200, 170, 140, 120, 100, 80],
        "modifiers": [
            {"name": "shape", "type": "bernstein", "data": {"order": 1}},
            {"name": "stat", "type": "shapesys", "data": [4, 4, 3, 3, 2, 2]},
        ],
    }
    top = {
        "name": "top",
        "data": [20, 22, 24, 22, 20, 15],
        "modifiers": [{"name": "xs", "type": "normsys", "data": {"lo": 0.9, "hi": 1.15}}],
    }
    config = {"poi": "mu", "parameters": [{"name": "mu", "bounds": [[-10, 10]]}]}
    return bernhf.Workspace(
        {
            "version": "1.0.0",
            "channels": [{"name": "sr", "samples": [continuum, top]}],
            "observations": [{"name": "sr", "data": [281, 230, 171, 149, 108, 79]}],
            "measurements": [{"name": "fit", "config": config}],
        }
    )
