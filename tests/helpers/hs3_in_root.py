"""Run by ROOT's Python: evaluate HS3 files. Usage: python hs3_in_root.py JOBS.json ANSWERS.json"""

import json
import sys
from pathlib import Path

import ROOT

ROOT.RooMsgService.instance().setGlobalKillBelow(ROOT.RooFit.ERROR)
alive = []  # ROOT's objects must outlive the likelihoods that use them


def move(workspace, point):
    for name, value in point.items():
        workspace.var(name).setVal(value)


def minimum(nll):
    minimizer = ROOT.RooMinimizer(nll)
    minimizer.setPrintLevel(-1)
    minimizer.setPrintEvalErrors(-1)
    minimizer.setEps(1e-4)
    minimizer.setMaxFunctionCalls(100_000)
    for strategy in (1, 2):
        minimizer.setStrategy(strategy)
        minimizer.minimize("Minuit2", "Migrad")
    return 2 * minimizer.save().minNll()


def toys(config, data, number):
    """Draw as RooStats does, and return each toy's auxiliary data and its number of events."""
    ROOT.RooRandom.randomGenerator().SetSeed(1)
    statistic = ROOT.RooStats.ProfileLikelihoodTestStat(config.GetPdf())
    sampler = ROOT.RooStats.ToyMCSampler(statistic, number)
    sampler.SetPdf(config.GetPdf())
    sampler.SetObservables(data.get())
    sampler.SetGlobalObservables(config.GetGlobalObservables())
    point = config.GetParametersOfInterest().snapshot()
    drawn = []
    for _ in range(number):
        events = sampler.GenerateToyData(point).sumEntries()
        drawn.append(
            {"events": events} | {v.GetName(): v.getVal() for v in config.GetGlobalObservables()}
        )
    return drawn


def opened(job):
    if "histfactory" in job:
        alive.append(file := ROOT.TFile(job["histfactory"]))
        workspace = file.Get("combined")
        ROOT.RooJSONFactoryWSTool(workspace).exportJSON(job["file"])
    else:
        workspace = ROOT.RooWorkspace("workspace")
        if not ROOT.RooJSONFactoryWSTool(workspace).importJSON(job["file"]):
            raise RuntimeError("ROOT did not import the file")
    alive.append(workspace)
    return workspace


def answer(job):
    integration = ROOT.RooAbsReal.defaultIntegratorConfig()
    integration.setEpsAbs(job.get("epsilon", 1e-7))
    integration.setEpsRel(job.get("epsilon", 1e-7))
    workspace = opened(job)
    if "points" not in job:
        return {}
    config = workspace[job["config"]]
    alive.append(nll := config.createNLL(workspace.data(job["data"])))
    result = {"values": []}
    result["variables"] = {
        v.GetName(): [v.getVal(), v.getMin(), v.getMax(), v.isConstant()]
        for v in workspace.allVars()
    }
    for point in job["points"]:
        move(workspace, point)
        result["values"].append(2 * nll.getVal())
    if job.get("fit"):
        move(workspace, job["points"][0])
        result["minimum"] = minimum(nll)
        result["best"] = [workspace.var(name).getVal() for name in job["points"][0]]
    if job.get("toys"):
        move(workspace, job["points"][0])
        result["toys"] = toys(config, workspace.data(job["data"]), job["toys"])
    return result


answers = {}
for name, job in json.loads(Path(sys.argv[1]).read_text()).items():
    try:
        answers[name] = answer(job)
    except Exception as error:
        answers[name] = {"error": str(error)}
    Path(sys.argv[2]).write_text(json.dumps(answers))
