"""Time RooFit's codegen back end on the output of hist2workspace. Runs under ROOT's Python."""

import json
import statistics
import time
from pathlib import Path

import ROOT

file = ROOT.TFile.Open(str(next(Path().rglob("*combined*model.root"))))
workspace = file["combined"]
config = workspace["ModelConfig"]
nll = config.GetPdf().createNLL(
    workspace["obsData"], GlobalObservables=config.GetGlobalObservables(), EvalBackend="codegen"
)
parameters = config.GetPdf().getParameters(workspace["obsData"])
start, times = parameters.snapshot(), []
for _ in range(4):  # the first is the warm-up
    parameters.assign(start)
    minimizer = ROOT.RooMinimizer(nll)
    minimizer.setPrintLevel(-1)
    minimizer.setStrategy(0)
    began = time.perf_counter()
    minimizer.minimize("Minuit2", "Migrad")
    fitted = time.perf_counter()
    minimizer.hesse()
    times.append((fitted - began, time.perf_counter() - began))
Path("seconds.json").write_text(
    json.dumps([statistics.median(t) for t in zip(*times[1:], strict=True)])
)
