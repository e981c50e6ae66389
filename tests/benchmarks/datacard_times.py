"""From a datacard to its asymptotic limit, against Combine.

Ours is `bernhf convert` and then `bernhf limit`, and Combine's is text2workspace.py and then
`combine -M AsymptoticLimits`: whole commands, with their start-up. Combine runs here if
COMBINE_PYTHON names its Python; without it, the times are those of the reference's machine.
DATACARDS picks the cards whose paths match a regular expression. Combine takes twelve minutes over
all of them, seven of which go to `0lepton` and `ci/datacard_Roo`.
"""

import json
import os
import re
import statistics
import tempfile
import time
from pathlib import Path

from helpers.combine_runs import has_combine, run_combine
from helpers.published_cards import COMBINE_IS_WRONG, limit_tolerance
from measure import SHARED, agree, command, table

CARDS = SHARED / "combine" / "cards"
SLOW = 5  # seconds that Combine takes, above which a card counts in the mean


def ours(card, mass, folder):
    workspace = folder / "workspace.json"
    options = "--to", "bernhf", "--mass", mass, "--output-file", workspace
    reading, _, _ = command("bernhf", "convert", card, *options, budget=0)
    limiting, _, printed = command(
        "bernhf", "limit", workspace, "--toys", 0, "--json", budget=0, codes=(0, 1)
    )
    return reading, limiting, json.loads(printed)["observed"] if printed else None


def combines(card, reference, folder):
    if not has_combine():
        seconds = reference["seconds"]["text2workspace"] + reference["seconds"]["limit"]
        return seconds, reference.get("limit", {}).get("observed")
    start, workspace, mass = time.perf_counter(), folder / "workspace.root", reference["mass"]
    run_combine("text2workspace.py", card.name, "-m", mass, "-o", workspace, cwd=card.parent)
    printed = run_combine("combine", workspace, "-M", "AsymptoticLimits", "-m", mass, cwd=folder)
    limit = re.search(r"Observed Limit: r < (\S+)", printed)
    return time.perf_counter() - start, limit and float(limit[1])


def rows():
    for name, reference in json.loads((CARDS / "reference.json").read_text()).items():
        if not re.search(os.environ.get("DATACARDS", ""), name):
            continue
        with tempfile.TemporaryDirectory() as folder:
            reading, limiting, limit = ours(CARDS / name, reference["mass"], Path(folder))
            seconds, their_limit = combines(CARDS / name, reference, Path(folder))
        if name not in COMBINE_IS_WRONG:
            agree(name, limit, their_limit, limit_tolerance(their_limit))
        short = "/".join(name.split("/")[-2:])
        limits = [value or "none" for value in (limit, their_limit)]
        yield short, *limits, reading, limiting, seconds, seconds / (reading + limiting)


def datacards():
    columns = "card", "our limit", "Combine's", "convert (s)", "limit (s)", "Combine (s)", "ratio"
    where = "" if has_combine() else " (Combine's times are from another machine)"
    timed = table(f"From a datacard to its asymptotic limit{where}", columns, rows())
    if slow := [row[-1] for row in timed if row[-2] > SLOW]:
        mean = statistics.geometric_mean(slow)
        print(f"\nOver the {len(slow)} cards that take Combine over {SLOW} s: {mean:.1f}x.")
    print(f"The lowest ratio is {min(row[-1] for row in timed):.1f}.")
