"""Time RooFit on the models of helpers/diphoton.py, given as JSON. Runs under ROOT's Python.

It has its default, vectorised back end, since code generation refuses these models, and Minuit2 at
its quickest strategy. Setting the likelihood up is not timed.
"""

import json
import statistics
import sys
import time

import numpy as np
import ROOT

ROOT.gErrorIgnoreLevel = ROOT.kFatal
ROOT.RooMsgService.instance().setGlobalKillBelow(ROOT.RooFit.FATAL)
ROOT.RooMsgService.instance().setSilentMode(True)


def category_pdf(space, given, k):
    make, category, events = space.factory, given["categories"][k], given["events"]
    make(f"Gaussian::constraint{k}(res{k}[0,-5,5],0,1)")
    make(f"expr::sigma{k}('{category['sigma']}*(1+0.05*res{k})',res{k})")
    if given["peak"] == "gaussian":
        make(f"Gaussian::signal{k}(m,mean,sigma{k})")
    else:
        tails = ",".join(map(str, given["tails"].values()))
        make(f"RooCrystalBall::signal{k}(m,mean,sigma{k},sigma{k},{tails})")
    coefficients = ",".join(f"p{k}_{i}[0.5,-1,3]" for i in range(given["order"]))
    make(f"Bernstein::background{k}(m,{{1.0,{coefficients}}})")
    make(f"prod::s{k}(mu,{category['signal']})")
    make(f"SUM::total{k}(s{k}*signal{k},b{k}[{events},0,{5 * events}]*background{k})")


def timed_fit(given):
    space, count = ROOT.RooWorkspace("space"), len(given["categories"])
    space.factory("m[{},{}]".format(*given["axis"]))
    space.factory("mu[1,-10,30]")
    space.factory("MH[125,{},{}]".format(*given["masses"]))
    space.factory("Gaussian::constraint(scale[0,-5,5],0,1)")
    space.factory("expr::mean('MH*(1+0.003*scale)',MH,scale)")
    if given["bins"]:
        space["m"].setBins(given["bins"])
    datasets = {}
    for k, category in enumerate(given["categories"]):
        category_pdf(space, given, k)
        events = ROOT.RooDataSet.from_numpy({"m": np.array(category["x"])}, [space["m"]])
        datasets[f"c{k}"] = events.binnedClone() if given["bins"] else events
    space.factory(f"category[{','.join(datasets)}]")
    space.factory(f"SIMUL::all(category,{','.join(f'c{k}=total{k}' for k in range(count))})")
    kind = ROOT.RooDataHist if given["bins"] else ROOT.RooDataSet
    data = kind("data", "data", [space["m"]], Index=space["category"], Import=datasets)
    constraints = [space[f"constraint{k}"] for k in ("", *range(count))]
    nll = space["all"].createNLL(data, ExternalConstraints=constraints, Offset="initial")
    parameters = space["all"].getParameters(data)
    start, times = parameters.snapshot(), []
    while len(times) < 2 or (sum(whole for _, whole in times) < 1 and len(times) < 50):
        parameters.assign(start)
        minimizer = ROOT.RooMinimizer(nll)
        minimizer.setPrintLevel(-1)
        minimizer.setStrategy(0)
        began = time.perf_counter()
        minimizer.minimize("Minuit2", "Migrad")
        fitted = time.perf_counter()
        minimizer.hesse()
        times.append((fitted - began, time.perf_counter() - began))
    fit, with_errors = map(statistics.median, zip(*times[1:], strict=True))  # the first warms up
    answer = {name: space[name].getVal() for name in ("mu", "MH")}
    return {"fit": fit, "with_errors": with_errors, "error": space["mu"].getError(), **answer}


print(json.dumps(timed_fit(json.load(sys.stdin))))
