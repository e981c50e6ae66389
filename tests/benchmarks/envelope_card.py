"""Write the model of helpers/diphoton.py, given as JSON, as card.txt with a RooMultiPdf of orders.

It runs under Combine's Python, in the folder that is to hold the card: envelope_card.py NUMBERS.
With "envelope": false among those, each background is the one polynomial of their order.
"""

import json
import sys
from pathlib import Path

import numpy as np
import ROOT

ROOT.gSystem.Load("libHiggsAnalysisCombinedLimit")
ROOT.RooMsgService.instance().setGlobalKillBelow(ROOT.RooFit.FATAL)

ORDERS = range(1, 7)
#: The logarithm of the spectrum's fall over the axis, from which the coefficients start.
FALL = -2.28


def add_category(space, given, k):
    make, category = space.factory, given["categories"][k]
    make(f"res{k}[0,-5,5]")
    make(f"expr::sigma{k}('{category['sigma']}*(1+0.05*@0)',res{k})")
    if given["peak"] == "gaussian":
        make(f"Gaussian::signal{k}(m,mean,sigma{k})")
    else:
        tails = ",".join(map(str, given["tails"].values()))
        make(f"RooDoubleCBFast::signal{k}(m,mean,sigma{k},{tails})")
    events = ROOT.RooDataSet.from_numpy({"m": np.array(category["x"])}, [space["m"]])
    space.Import(events.binnedClone(f"data{k}"))
    is_envelope, polynomials = given.get("envelope", True), []
    bounds = "{},{}".format(*given.get("bounds", (-1, 3)))
    for order in ORDERS if is_envelope else [given["order"]]:
        starts = np.exp(FALL * np.arange(1, order + 1) / order)
        coefficients = [make(f"p{k}_{order}_{i}[{x:.3f},{bounds}]") for i, x in enumerate(starts)]
        name = f"order{k}_{order}" if is_envelope else f"background{k}"
        arguments = name, "", space["m"], ROOT.RooArgList(*coefficients)
        polynomials.append(ROOT.RooBernsteinFast[order](*arguments))
    background, index = polynomials[0], ROOT.RooCategory(f"index{k}", "")
    if is_envelope:
        background = ROOT.RooMultiPdf(f"background{k}", "", index, ROOT.RooArgList(*polynomials))
        index.setIndex(given["order"] - ORDERS[0])
    space.Import(background, RecycleConflictNodes=True)
    make(f"background{k}_norm[{given['events']},0,{5 * given['events']}]")


def card(given):
    each = range(len(given["categories"]))
    shapes = {"data_obs": "data", "s": "signal", "b": "background"}
    lines = ["imax *", "jmax *", "kmax *"]
    lines += [
        f"shapes {p} c{k} shapes.root w:{name}{k}" for k in each for p, name in shapes.items()
    ]
    lines += ["bin " + " ".join(f"c{k}" for k in each), "observation" + " -1" * len(each)]
    lines += ["bin " + " ".join(f"c{k} c{k}" for k in each)]
    lines += ["process" + " s b" * len(each), "process" + " 0 1" * len(each)]
    lines += ["rate " + " ".join(f"{category['signal']} 1" for category in given["categories"])]
    lines += ["scale param 0 1", *(f"res{k} param 0 1" for k in each)]
    lines += [f"index{k} discrete" for k in each if given.get("envelope", True)]
    return "\n".join([*lines, ""])


def main(given):
    space = ROOT.RooWorkspace("w")
    space.factory("m[{},{}]".format(*given["axis"])).setBins(given["bins"])
    space.factory("expr::mean('@0*(1+0.003*@1)',MH[125,120,130],scale[0,-5,5])")
    space["MH"].setConstant()
    for k in range(len(given["categories"])):
        add_category(space, given, k)
    space.writeToFile("shapes.root")
    Path("card.txt").write_text(card(given))


if __name__ == "__main__":
    main(json.loads(Path(sys.argv[1]).read_text()))
