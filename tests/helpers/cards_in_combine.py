"""Run by Combine's Python: cards_in_combine.py JOBS.json ANSWERS.json.

A job has a `card`, `options` for text2workspace.py, and `points`. Its answer has the `starts` of
the free parameters, and -2 ln L at each point less that at the starts.
"""

import json
import os
import runpy
import shutil
import sys
from pathlib import Path

import ROOT

KEPT = []  # ROOT crashes if these are deleted


def answer(job):
    output = str(Path(job["card"]).name) + ".root"
    sys.argv = ["text2workspace.py", job["card"], "-o", output, *job["options"]]
    script = runpy.run_path(shutil.which("text2workspace.py"), run_name="__main__")
    file = ROOT.TFile(output)
    workspace = file.Get("w")
    config, data = workspace.obj("ModelConfig"), workspace.data("data_obs")
    pdf, nuisances = config.GetPdf(), config.GetNuisanceParameters() or ROOT.nullptr
    nll = ROOT.CombineUtils.combineCreateNLL(pdf, data, nuisances)
    variables = (p for p in pdf.getParameters(data) if p.InheritsFrom("RooRealVar"))
    starts = {p.GetName(): p.getVal() for p in variables if not p.isConstant()}
    base, differences = nll.getVal(), []
    for point in job["points"]:
        for name, value in (starts | point).items():
            if variable := workspace.var(name):
                variable.setRange(min(variable.getMin(), value), max(variable.getMax(), value))
                variable.setVal(value)
        differences.append(2 * (nll.getVal() - base))
    KEPT.append((script, file, nll, workspace))
    return {"starts": starts, "differences": differences}


def answer_apart(job):
    """Combine's libraries may crash on a second card, so each gets a process of its own."""
    receiving, sending = os.pipe()
    if not os.fork():
        try:
            reply = answer(job)
        except Exception as error:
            reply = {"error": repr(error)}
        with open(sending, "w") as stream:
            json.dump(reply, stream)
        os._exit(0)
    os.close(sending)
    with open(receiving) as stream:
        reply = stream.read()
    os.wait()
    return json.loads(reply) if reply else {"error": "Combine crashed"}


if __name__ == "__main__":
    jobs, answers = map(Path, sys.argv[1:])
    ROOT.RooMsgService.instance().setGlobalKillBelow(ROOT.RooFit.FATAL)
    ROOT.gSystem.Load("libHiggsAnalysisCombinedLimit")
    ROOT.gSystem.ResetSignals()
    answers.write_text(json.dumps([answer_apart(job) for job in json.loads(jobs.read_text())]))
