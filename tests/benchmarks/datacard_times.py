"""From a datacard to its asymptotic limit, against Combine.

Ours is `bernhf limit CARD`, and Combine's is text2workspace.py and then `combine -M
AsymptoticLimits`: whole commands, with their start-up. Combine is timed as it comes, and with
Minuit's strategy 0, which is quicker. It needs COMBINE_PYTHON, and takes half an hour. DATACARDS
picks the cards whose paths match a regular expression.

The mean is over the cards that took Combine over 5 s when their reference was made. On a slow
machine its start-up alone takes that long, so the times of a run would pick other cards each time.
"""

import json
import os
import re
import statistics
import tempfile
from functools import partial
from pathlib import Path

from helpers.combine_runs import has_combine, run_combine
from helpers.published_cards import COMBINE_IS_WRONG, limit_tolerance
from measure import SHARED, agree, clock, command, table

CARDS = SHARED / "combine" / "cards"
SLOW = 5  # seconds


def ours(card, mass):
    options = "--mass", mass, "--toys", 0, "--json"
    seconds, _, printed = command("bernhf", "limit", card, *options, budget=3, codes=(0, 1))
    return seconds, json.loads(printed)["observed"] if printed else None


def combines(card, mass, folder):
    """Return its limit, its seconds by default, and those at strategy 0."""
    timed, workspace = partial(clock, budget=0, warm=False), folder / "workspace.root"
    read = "text2workspace.py", card.name, "-m", mass, "-o", workspace
    limit = "combine", workspace, "-M", "AsymptoticLimits", "-m", mass
    reading, _ = timed(lambda: run_combine(*read, cwd=card.parent))
    default, printed = timed(lambda: run_combine(*limit, cwd=folder))
    quick, _ = timed(lambda: run_combine(*limit, "--cminDefaultMinimizerStrategy", 0, cwd=folder))
    found = re.search(r"Observed Limit: r < (\S+)", printed)
    return found and float(found[1]), reading + default, reading + quick


def short(name):
    return "/".join(name.split("/")[-2:])


def rows(references):
    for name, reference in references.items():
        seconds, limit = ours(CARDS / name, reference["mass"])
        with tempfile.TemporaryDirectory() as folder:
            their_limit, *theirs = combines(CARDS / name, reference["mass"], Path(folder))
        if name not in COMBINE_IS_WRONG:
            agree(name, limit, their_limit, limit_tolerance(their_limit))
        limits = [value or "none" for value in (limit, their_limit)]
        yield short(name), *limits, seconds, *theirs, theirs[0] / seconds, min(theirs) / seconds


def is_slow(reference):
    return reference["seconds"]["text2workspace"] + reference["seconds"]["limit"] > SLOW


def datacards():
    if not has_combine():
        raise SystemExit("the section datacards needs COMBINE_PYTHON")
    references = json.loads((CARDS / "reference.json").read_text())
    wanted = re.compile(os.environ.get("DATACARDS", ""))
    columns = "card", "our limit", "Combine's", "ours (s)", "Combine (s)", "at strategy 0 (s)"
    for kind, slow in (("heavy", True), ("light", False)):
        cards = {n: r for n, r in references.items() if wanted.search(n) and is_slow(r) == slow}
        if not cards:
            continue
        title = f"From a {kind} datacard to its asymptotic limit"
        timed = table(title, (*columns, "ratio", "to its quicker"), rows(cards))
        for against, column in (("by default", -2), ("at its quicker", -1)):
            ratios = [row[column] for row in timed]
            mean = statistics.geometric_mean(ratios)
            print(
                f"\nCombine {against}: {mean:.1f}x on {len(ratios)}, at least {min(ratios):.1f}x."
            )
