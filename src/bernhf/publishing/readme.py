"""A bundle's README. It holds no number and none of the user's text: the record has those."""

from collections.abc import Iterator, Mapping

from bernhf.publishing import contents
from bernhf.publishing.pyhf_trials import Trial, lacks_poi
from bernhf.spec.geometry import Json

_VERDICTS = {
    "pass": "The model passes its review.",
    "fail": "**The model fails its review.**",
    "undecided": "**The model's review is undecided.**",
    "not tested": "The model's review could test nothing.",
}


def review_outcome(record: Json) -> str:
    """Say in a sentence what the review found."""
    if record["settings"]["plan"] is None:
        return "The bundle has no review of the model."
    verdict = record["results"].get("review", {}).get("verdict")
    return _VERDICTS.get(str(verdict), "**The model's review gave no result.**")


def _command(step: str, option: str, files: Json, record: Json) -> Iterator[str]:
    """Introduce and give the command of pyhf that computes a step."""
    poi = record["settings"]["test_poi"]
    cls = f"pyhf cls{option}" if poi == 1 else f"pyhf cls{option} --test-poi {poi!r}"
    if step == "fit":
        name = "`settings/measurement` in the record"
        if lacks_poi(files, record):
            name = "that of the last measurement, which has no POI since there is no signal yet"
        yield f"With pyhf alone, this finds the minimum of `results/fit`. NAME is {name}:"
        yield f"    pyhf fit{option} --value --measurement NAME {contents.STOCK}"
    elif step == "grid":
        yield (
            "With pyhf alone, this computes the `asymptotic` values of the point NAME in "
            "`results/grid`. It was tried on the first, middle and last:"
        )
        apply = f"pyhf patchset apply {contents.STOCK} {contents.STOCK_PATCHSET} --name NAME"
        yield f"    {apply} | {cls}"
    else:
        yield f"With pyhf alone, this computes the `asymptotic` values in `results/{step}`:"
        yield f"    {cls} {contents.STOCK}"


def _with_pyhf(files: Json, record: Json, tried: Mapping[str, Trial]) -> Iterator[str]:
    if (stock := record["pyhf"]) is None:
        yield "There is no version for stock pyhf: `omitted` or `failed` in the record says why."
        return
    for step, trial in tried.items():
        if trial.options is not None:
            yield from _command(step, trial.options, files, record)
        elif trial.tried:
            yield f"**Neither of pyhf's optimisers gave `results/{step}`**."
        else:
            yield f"pyhf was not tried on `results/{step}`: its fits of so large a model are slow."
    if any(trial.options for trial in tried.values()):
        yield "Where a command names MINUIT, **pyhf's default optimiser did not give the result**."
    yield (
        "pyhf uses the asymptotic formulae. Where a result's `method` is `toys`, they do not hold, "
        "and the result to quote is the record's own."
    )
    yield "By default pyhf takes the first measurement, whose POI is at or above 0 as CLs needs."
    caveats = [stock, *stock.get("points", {}).values()]
    if any(caveat["approximation"] for caveat in caveats):
        yield (
            "**The files for pyhf are an approximation**: shapes are frozen or events are binned, "
            "as `pyhf` in the record says."
        )
    if any(caveat["on_edge"] for caveat in caveats):
        yield (
            "**pyhf's fits can give other results**: they let a yield or a polynomial go negative "
            "where ours stop at 0. `pyhf` in the record lists the bins."
        )


def readme(files: Json, record: Json, tried: Mapping[str, Trial]) -> str:
    """Describe the files and how to check them, with the commands of pyhf that worked."""
    described = contents.DESCRIPTIONS | {
        contents.SUBMISSION: "with its folder, a HEPData submission"
    }
    rows = [f"| `{name}` | {text} |" for name, text in described.items() if name in files]
    steps = ", ".join(f"`results/{step}`" for step in record["results"])
    rows.append(f"| `{contents.RECORD}` | results, settings, seeds, versions and digests |")
    rows.append("| `schemas/` | the JSON schemas of these formats |")
    paragraphs = [
        "# A published likelihood",
        f"Written by bernhf {record['versions']['bernhf']}, in bundle format {record['format']}.",
        "\n".join(["| file | holds |", "|---|---|", *rows]),
        f"The record holds {steps or 'no result'}. {review_outcome(record)}",
        "In this folder, this checks the digests and computes every result again:",
        "    bernhf verify .",
        *_with_pyhf(files, record, tried),
    ]
    if record["failed"]:
        paragraphs.append("**Some steps failed**: `failed` in the record says which, and why.")
    return "\n\n".join(paragraphs) + "\n"
