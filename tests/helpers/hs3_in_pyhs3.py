"""Run by pyhs3's Python: evaluate HS3 files. Its arguments are JOBS.json and ANSWERS.json."""

import json
import sys
from pathlib import Path

import numpy as np
import pyhs3
import pytensor
from pytensor.graph.traversal import explicit_graph_inputs


def answer(job):
    workspace = pyhs3.Workspace(**json.loads(Path(job["file"]).read_text()))
    analysis = workspace.analyses[job["config"]]
    model = workspace.model(analysis, parameter_set="default_values", progress=False)
    inputs = [v for v in explicit_graph_inputs([model.log_prob]) if v.name]
    # Compiling is slow, and without it no more than 32 terms can be added at once.
    total = model.log_prob
    terms = total.owner.inputs if len(total.owner.inputs) > 30 else [total]
    uncompiled = pytensor.compile.mode.Mode("py", None)
    twice_nll = pytensor.function(inputs, -2 * sum(terms), mode=uncompiled)
    points = ({**model.nominal_params, **model.data, **point} for point in job["points"])
    values = (twice_nll(*(np.asarray(point[v.name], float) for v in inputs)) for point in points)
    return {"values": [float(np.sum(value)) for value in values]}


answers = {}
for name, job in json.loads(Path(sys.argv[1]).read_text()).items():
    try:
        answers[name] = answer(job)
    except Exception as error:
        answers[name] = {"error": repr(error)}
Path(sys.argv[2]).write_text(json.dumps(answers))
