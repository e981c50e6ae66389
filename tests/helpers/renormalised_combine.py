"""Run by Combine's Python: -2 ln L from a workspace's own pdfs, with true integrals for forms.

Usage: python renormalised_combine.py WORKSPACE.root OBSERVABLE POINTS.json ANSWERS.json
For each point, the answer is -2 ln L as ROOT normalises the pdfs, and as they should be.
"""

import json
import sys
from pathlib import Path

import numpy as np
import ROOT

ROOT.RooMsgService.instance().setGlobalKillBelow(ROOT.RooFit.FATAL)
ROOT.gSystem.Load("libHiggsAnalysisCombinedLimit")
file = ROOT.TFile(sys.argv[1])
workspace = file.Get("w")
x, data = workspace.var(sys.argv[2]), workspace.data("data_obs")
observables = ROOT.RooArgSet(x)
rows = (data.get(i) for i in range(data.numEntries()))
entries = [(r.getCatLabel("CMS_channel"), r.getRealValue(sys.argv[2]), data.weight()) for r in rows]
nodes, weights = np.polynomial.legendre.leggauss(8)
edges = np.linspace(x.getMin(), x.getMax(), 81)
nodes = (edges[:-1, None] + np.diff(edges)[:, None] * (nodes + 1) / 2).ravel()
weights = (np.diff(edges)[:, None] * weights / 2).ravel()


def density(pdf, places):
    values = []
    for place in places:
        x.setVal(place)
        values.append(pdf.getVal(observables))
    return np.array(values)


def twice_nll():
    constraints = (pdf for pdf in workspace.allPdfs() if pdf.GetName().endswith("_Pdf"))
    total = np.zeros(2) - 2 * sum(np.log(pdf.getVal()) for pdf in constraints)
    for channel in dict.fromkeys(label for label, _, _ in entries):
        centres, counts = np.array([entry[1:] for entry in entries if entry[0] == channel]).T
        whole = workspace.pdf(f"pdf_bin{channel}_nuis") or workspace.pdf(f"pdf_bin{channel}")
        rates = np.zeros((2, len(centres)))
        for pdf, events in zip(whole.pdfList(), whole.coefList(), strict=True):
            rate = events.getVal() * density(pdf, centres)
            is_choice = pdf.ClassName() == "RooMultiPdf"  # the others have closed forms
            rates += [rate, rate / (weights @ density(pdf, nodes) if is_choice else 1)]
            total += 2 * events.getVal()
            total += 2 * pdf.getCorrection() if is_choice else 0
        total -= 2 * np.log(rates) @ counts
    return total.tolist()


answers = []
for point in json.loads(Path(sys.argv[3]).read_text()):
    for name, value in point.items():
        if workspace.cat(name):
            workspace.cat(name).setIndex(int(value))
        else:
            workspace.var(name).setVal(value)
    answers.append(twice_nll())
Path(sys.argv[4]).write_text(json.dumps(answers))
