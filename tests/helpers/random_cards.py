"""Seeded datacards, with their ROOT files, that between them use the whole card language."""

import json
import random
import re
from pathlib import Path

import hist
import numpy as np
import uproot

import bernhf
from helpers.combine_runs import run_combine

MASS = 125.5
PROCESSES = {"ggH": -1, "qqH": 0, "top": 1, "fakes": 2, "rare": 3}
SIGNAL_MAP = [".*/ggH:r_ggH[1,0,10]", ".*/qqH:r_qqH[2,0,10]"]
EDITS = [
    "add top * added lnN 0.9/1.15",
    "add .*H ch0 lumi lnN 1.04 addq",
    "add fakes * lumi lnN 1.2 overwrite",
    "drop top ch1 lu.* ifexists",
    "rename lumi luminosity",
    "rename jes jet_scale",
    "rename top * jer jer_top",
    "rename .*H * theory theory_signal",
    "changepdf theory lnU",
    "changepdf pdf trG",
    "merge top * theory pdf",
    "split fakes * theory first second 1.1 0.95/1.02",
    "flip * * lu.* p2n",
    "freeze top_norm ifexists",
    "freeze eff",
]


def histogram(contents, errors, kind=hist.storage.Weight):
    out = hist.Hist(hist.axis.Regular(len(contents), 0, 10, label="m [GeV]"), storage=kind())
    out[...] = (
        np.transpose([contents, np.square(errors)]) if kind is hist.storage.Weight else contents
    )
    return out


def write_card(seed, folder):
    """Write a card and its shapes into a folder. Return its path, and its signal map."""
    writer = _Writer(random.Random(seed), counting=seed % 5 == 0)
    path = Path(folder) / f"card{seed}.txt"
    path.write_text(writer.text(f"shapes{seed}.root"))
    with uproot.recreate(path.with_name(f"shapes{seed}.root")) as file:
        for name, one in writer.histograms.items():
            file[name] = one
    return path, SIGNAL_MAP if seed % 4 == 3 else None


class _Writer:
    def __init__(self, rng, counting):
        self.rng, self.histograms, self.counting = rng, {}, counting
        kinds = ["counted"] if counting else ["counted", "pdf", "pdf", "errors", "errors"]
        self.kinds = {f"ch{i}": rng.choice(kinds) for i in range(rng.randint(2, 3))}
        self.columns = [(c, p) for c in self.kinds for p in PROCESSES]
        self.morph = rng.choice(["shape", "shape", "shapeN", "shape2", "shapeN2"])
        self.rates, self.observed = {}, {}
        for channel in self.kinds:
            self.fill(channel, 1 if self.kinds[channel] == "counted" else rng.randint(3, 5))

    def fill(self, channel, bins):
        rng, total = self.rng, np.zeros(bins)
        for process, size in zip(PROCESSES, (4, 2, 60, 20, 1), strict=True):
            nominal = np.array([size * rng.uniform(0.3, 1.5) for _ in range(bins)])
            if bins > 1 and process in ("fakes", "rare"):
                nominal[rng.randrange(bins)] = rng.choice([0, -0.1 * size, 0.01])
            total += nominal.clip(0)
            self.rates[channel, process] = nominal.sum()
            errors = [
                abs(n) * rng.choice([0, 0.05, 0.3, 0.6]) + rng.choice([0, 0.1]) for n in nominal
            ]
            name = f"{channel}/{process}{MASS if process.endswith('H') else ''}"
            self.histograms[name] = histogram(nominal, errors)
            for variation in ("jes", "jer", "free_shape", *["maybe"] * (process == "top")):
                for side in ("Up", "Down"):
                    spread = rng.choice([1e-4, 0.1, 0.3])
                    varied = [n + (abs(n) + 0.1) * rng.uniform(-spread, spread) for n in nominal]
                    self.histograms[f"{name}_{variation}{side}"] = histogram(varied, errors)
        counts = [round(n * rng.uniform(0.8, 1.2)) for n in total]
        self.histograms[f"{channel}/data_obs"] = histogram(counts, None, hist.storage.Double)
        self.observed[channel] = sum(counts)

    def row(self, head, word, share=0.6, only=PROCESSES):
        chosen = (p in only and (self.rng.random() < share or c == "ch0") for c, p in self.columns)
        return " ".join([head, *(word() if yes else "-" for yes in chosen)])

    def factor(self):
        return f"{self.rng.uniform(1.02, 1.4):.3f}"

    def either(self):
        return self.rng.choice([self.factor(), f"{self.rng.uniform(0.6, 1.1):.3f}/{self.factor()}"])

    def rate(self, column):
        if column == ("ch1", "rare") and self.rng.random() < 0.3:
            return "0"
        is_counted = self.kinds[column[0]] == "counted"
        return repr(float(self.rates[column])) if is_counted or self.rng.random() < 0.5 else "-1"

    def text(self, file):
        rng, lines = self.rng, ["A random card", "imax *", "jmax 4", "kmax *", "-" * 20]
        if not self.counting:
            lines.append(f"shapes * * {file} $CHANNEL/$PROCESS $CHANNEL/$PROCESS_$SYSTEMATIC")
            for signal in ("ggH", "qqH"):
                pattern = "$CHANNEL/$PROCESS$MASS"
                lines.append(f"shapes {signal} * {file} {pattern} {pattern}_$SYSTEMATIC")
            lines += [f"shapes * {c} FAKE" for c, kind in self.kinds.items() if kind == "counted"]
        lines += [
            f"bin {' '.join(self.kinds)}",
            f"observation {' '.join(map(str, self.observed.values()))}",
            f"bin {' '.join(channel for channel, _ in self.columns)}",
            *rng.sample(
                [
                    f"process {' '.join(process for _, process in self.columns)}",
                    f"process {' '.join(str(PROCESSES[p]) for _, p in self.columns)}",
                ],
                2,
            ),
            f"rate {' '.join(map(self.rate, self.columns))}",
            self.row("lumi lnN", self.factor, only=("ggH", "qqH", "top")) + " # the luminosity",
            self.row("theory lnN", self.factor, only=("ggH", "top", "fakes")),
            self.row("pdf lnN", self.factor, only=("qqH", "top")),
            self.row("eff[nofloat] lnN", self.either, only=("ggH", "qqH", "top", "fakes")),
            self.row(f"jes {self.morph}", lambda: rng.choice(["1", "1", "0.5", "2"])),
            self.row(f"jer {self.morph}", lambda: rng.choice(["1.0", "0.333"])),
        ]
        lines += [line for line in self.optional() if rng.random() < 0.5]
        lines += [f"nuisance edit {edit}" for edit in self.edits()]
        for channel in (c for c, kind in self.kinds.items() if kind == "errors"):
            options = rng.choice([0, 5, 10, 1000]), rng.choice([0, 1]), rng.choice([1, 1, 2])
            lines.append(
                f"{channel} autoMCStats {' '.join(map(str, options[: rng.randint(1, 3)]))}"
            )
        return "\n".join([*lines, "detector group = eff", ""])

    def optional(self):
        rng, count = self.rng, self.rng.choice([3, 20])
        yield self.row("flat lnU", self.either, only=("fakes",))
        yield self.row(f"maybe {self.morph}?", self.factor, only=("top", "fakes"))
        if self.morph == "shape":
            yield self.row("free_shape shapeU", lambda: "1", only=("top",))
        transfer = [
            f"{self.rates[c] / count:.5f}" if c[1] == "fakes" else "-" for c in self.columns
        ]
        yield f"sideband gmN {count} {' '.join(transfer)}"
        yield self.row("gamma gmM", lambda: "0.15", only=("top",))
        yield self.row("linear trG", lambda: f"{rng.uniform(-0.2, 0.2):.7f}", only=("fakes",))
        yield self.row("box unif -1 2", lambda: "0.1", only=("top",))
        yield self.row("7TeV lnN", self.either, only=("qqH",))
        error = rng.choice(["", "\ntop_norm param 1.1 0.2", "\ntop_norm param 1 -0.1/+0.3 [0,3]"])
        yield f"top_norm rateParam * top 1.2 {rng.choice(['', '[0,5]'])}{error}"
        yield "alone param 0.5 2"
        yield (
            "ratio rateParam ch? fakes* TMath::Sqrt(@0)*@1^2/(1+0*@2) inner,outer,MH\n"
            "inner rateParam ch0 rare @0+abs(@1) outer,constant\n"
            "outer extArg 1.1 [0,4]\nconstant extArg -0.25 [const]"
        )

    def edits(self):
        """Keep the order, in which no edit names what an earlier one has renamed."""
        chosen = [edit for edit in EDITS if self.rng.random() < 0.25]
        if "changepdf theory lnU" in chosen or "changepdf pdf trG" in chosen:
            chosen = [edit for edit in chosen if not edit.startswith(("merge", "split"))]
        return chosen


def combine_name(model, name):
    """Return what Combine calls a parameter, and its unit there. Only bin errors differ."""
    if not (parts := re.fullmatch(r"prop_bin(ch\d)(_[a-zA-Z]+)?(_count)?\[(\d+)\]", name)):
        return name, 1.0
    unit = model.parameters.tau[model.parameters.index(name)] if parts[3] else 1.0
    return f"prop_bin{parts[1]}_bin{parts[4]}{parts[2] or ''}", float(unit)


def random_points(model, seed):
    """Return points near the starts and far from them, at which no bin's total is negative."""
    rng, parameters, points = random.Random(seed), model.parameters, []
    for reach in (0.4, 0.9, 2.0):
        point = {}
        for i in sorted(np.flatnonzero(~parameters.fixed), key=lambda i: parameters.names[i]):
            start, name = parameters.start[i], parameters.names[i]
            unit = 0.2 * abs(start) or (0.15 if name.startswith("prop_bin") else 1)
            value = start + reach * unit * rng.uniform(-1, 1)
            point[name] = float(np.clip(value, parameters.lower[i], parameters.upper[i]))
        points.append(point)
    return points


def our_answer(seed, folder):
    """Return the job for Combine, and the answer that it should give."""
    path, signal_map = write_card(seed, folder)
    model = bernhf.Model(bernhf.from_datacard(path, mass=MASS, signal_map=signal_map))

    def for_combine(values):
        renamed = ((*combine_name(model, name), value) for name, value in values.items())
        return {name: unit * value for name, unit, value in renamed}

    options, points = ["-m", str(MASS)], random_points(model, seed)
    if signal_map:
        options += ["-P", "HiggsAnalysis.CombinedLimit.PhysicsModel:multiSignalModel"]
        options += [word for entry in signal_map for word in ("--PO", f"map={entry}")]
    job = {"card": str(path), "options": options, "points": list(map(for_combine, points))}
    starts = {name: float(model.vector()[model.parameters.index(name)]) for name in points[0]}
    differences = [model.twice_nll(point) - model.twice_nll() for point in points]
    return job, {"starts": for_combine(starts), "differences": differences}


def ask_combine(jobs, folder):
    (folder / "jobs.json").write_text(json.dumps(jobs))
    script = Path(__file__).with_name("cards_in_combine.py")
    run_combine("python", "-P", script, "jobs.json", "answers.json", cwd=folder)
    return json.loads((folder / "answers.json").read_text())
