"""Every verb, as a whole command and as a function, on a small input and on a large one."""

import tempfile
from pathlib import Path

from measure import ONE_LEPTON, ROOT, SHARED, clock, command, example, one_lepton, table

import bernhf
from bernhf.cli.verbs import VERBS


def _jobs(folder, path, patchset, table_file, sample, poi, other, toys):
    """Return, for each verb, its arguments and the same job as a call on a loaded workspace."""
    ws, points = bernhf.load(path), bernhf.load_patchset(patchset[1])
    background = bernhf.load(patchset[0])
    renamed = bernhf.rename(ws, modifiers={poi: "renamed"})
    bernhf.save(renamed, second := folder / "second.json")
    bernhf.save(change := bernhf.diff(ws, renamed), patch := folder / "patch.json")
    bernhf.publish(ws, bundle := folder / "bundle", max_order=3, toys=0)
    plan = {"toys": toys, "selection": {"max_order": 3, "max_toys": 200}}
    bernhf.save(plan, plan_file := folder / "plan.json")
    few, options = ["--max-order", 3], {"max_order": 3}
    channel = ws["channels"][0]["name"]
    bins = range(len(ws["channels"][0]["samples"][0]["data"]))
    masked = ws.with_mask(channel, [k == 0 for k in bins])
    bernhf.save(masked, blinded := folder / "blinded.json")

    plain = ("validate", "inspect", "digest", "compile", "fit", "yields", "scan")
    plain += ("cramer-rao", "ranking")
    jobs = {v: ([path], lambda v=v: getattr(bernhf, v.replace("-", "_"))(ws)) for v in plain}
    formulae = ["--toys", 0]
    for v in ("interval", "cls", "limit", "significance"):
        jobs[v] = [path, *formulae], lambda v=v: getattr(bernhf, v)(ws, toys=0)
    for v in ("select-order", "spurious", "absorption"):
        jobs[v] = [path, *few], lambda v=v: getattr(bernhf, v.replace("-", "_"))(ws, **options)
    for v in ("bias", "coverage"):
        jobs[v] = (
            [path, *few, "--toys", toys],
            lambda v=v: getattr(bernhf, v)(ws, toys=toys, **options),
        )
    return jobs | {
        "build": ([table_file], lambda: bernhf.build(str(table_file))),
        "patch": ([path, "-p", patch], lambda: ws.patch(change)),
        "diff": ([path, second], lambda: bernhf.diff(ws, renamed)),
        "add-polynomial": (
            [path, "--name", "more", "--sample", sample],
            lambda: ws.add_polynomial("more", [sample]),
        ),
        "prune": ([path, "--modifier", "shape"], lambda: bernhf.prune(ws, modifiers=["shape"])),
        "rename": (
            [path, "-c", channel, "new"],
            lambda: bernhf.rename(ws, channels={channel: "new"}),
        ),
        "combine": ([path, path, "--join", "outer"], lambda: bernhf.combine(ws, ws, "outer")),
        "patchset": (
            ["verify", *patchset],
            lambda: bernhf.load_patchset(patchset[1]).verify(background),
        ),
        "contour": ([path, poi, other], lambda: bernhf.contour(ws, poi, other)),
        "toys": ([path, "--toys", toys], lambda: bernhf.toys(ws, toys)),
        "grid": ([*patchset, *formulae], lambda: bernhf.grid(background, points, toys=0)),
        "search": (
            [patchset[0], "--patchset", patchset[1], "--point-toys", 0, "--toys", toys],
            lambda: bernhf.search(background, patchset=points, point_toys=0, toys=toys),
        ),
        "envelope": ([path, *few, *formulae], lambda: bernhf.envelope(ws, toys=0, **options)),
        "unblind": ([blinded], lambda: bernhf.unblind(masked)),
        "convert": ([path, "--to", "hs3"], lambda: bernhf.to_hs3(ws)),
        "review": ([path, "--plan", plan_file], lambda: bernhf.review(ws, plan)),
        "report": (
            [path, "--plan", plan_file, "-o", folder / "r.html"],
            lambda: bernhf.report(ws, plan).html,
        ),
        "publish": (
            [path, *few, "--toys", 0, "-o", bundle],
            lambda: bernhf.publish(ws, bundle, max_order=3, toys=0),
        ),
        "verify": ([bundle], lambda: bernhf.verify(bundle)),
    }


def _small(folder):
    ws = bernhf.load(example("peak_search"))
    signal = ws["channels"][0]["samples"][1]
    points = {
        f"m{mass}": (
            [mass],
            ws.replace_sample("spectrum", {**signal, "shape": {**signal["shape"], "mean": mass}}),
        )
        for mass in range(110, 151, 5)
    }
    bernhf.PatchSet.create(ws, points, ["mass"]).save(folder / "points.json")
    patchset, spectrum = (
        (example("peak_search"), folder / "points.json"),
        ROOT / "workspaces/spectrum.csv",
    )
    return _jobs(folder, patchset[0], patchset, spectrum, "continuum", "mu", "shape[1]", 2500)


def _large(folder):
    ws = one_lepton(30)
    shaped = [c["name"] for c in ws["channels"] if len(c["samples"][0]["data"]) == 3]
    bernhf.save(ws.add_polynomial("shape", ["ttbar"], 1, shaped), path := folder / "w.json")
    trijet = SHARED / "spectra/cms-trijet.csv"
    return _jobs(folder, path, ONE_LEPTON, trijet, "ttbar", bernhf.Model(ws).poi, "mu_Top", 20)


def _times(verb, arguments, call):
    seconds, memory, _ = command("bernhf", verb, *arguments, budget=0.6, codes=(0, 1))
    return [1e3 * clock(call, 0.3, warm=seconds < 1)[0], 1e3 * seconds, memory]


def verbs():
    with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as other:
        small, large = _small(Path(one)), _large(Path(other))
        rows = (
            [f"`{verb}`", *_times(verb, *small[verb]), *_times(verb, *large[verb])]
            for verb in VERBS
        )
        each = ["function", "command", "MB"]
        table(
            "Every verb (ms)",
            ["verb", *(f"{size}: {head}" for size in ("small", "large") for head in each)],
            rows,
        )
