"""A bundle's README. It holds no result and none of the user's text: the record has those."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from bernhf.publishing import contents

_FILES = {
    contents.WORKSPACE: "the likelihood, in bernhf's format; any masked count is set to 0",
    contents.PATCHSET: "the signal points, as patches to it",
    contents.STOCK: "the likelihood for stock pyhf",
    contents.STOCK_PATCHSET: "the signal points, as patches to that",
    contents.STOCK_NAMES: "where pyhf has each parameter and bin",
}


def _with_pyhf(files: Collection[str], record: Mapping[str, Any]) -> Iterator[str]:
    if (stock := record["pyhf"]) is None:
        yield "There is no version for stock pyhf: `omitted` or `failed` in the record says why."
        return
    poi = record["settings"]["test_poi"]
    command = "pyhf cls" if poi == 1 else f"pyhf cls --test-poi {poi!r}"
    if "cls" in record["results"]:
        key = "approximate_cls" if stock["approximation"] else "cls"
        yield f"With pyhf alone, this computes the `asymptotic` values in `results/{key}`:"
        yield f"    {command} {contents.STOCK}"
    if contents.STOCK_PATCHSET in files:
        yield "With pyhf alone, this computes those of the point NAME in `results/grid`:"
        apply = f"pyhf patchset apply {contents.STOCK} {contents.STOCK_PATCHSET} --name NAME"
        yield f"    {apply} | {command}"
    yield (
        "pyhf uses the asymptotic formulae. Where a result's `method` is `toys`, they do not hold, "
        "and the result to quote is the record's own."
    )
    yield (
        "pyhf takes the first measurement, which holds the POI at or above 0 as CLs needs. For a "
        "fit, give `--measurement` the name in `settings/measurement` of the record."
    )
    caveats = [stock, *stock.get("points", {}).values()]
    if any(caveat["approximation"] for caveat in caveats):
        yield (
            "**The files for pyhf are an approximation**: shapes are frozen or events are binned, "
            "as `pyhf` in the record says."
        )
    if any(caveat["on_edge"] for caveat in caveats):
        yield (
            "**pyhf's fits can give other results**: they let a yield go negative where ours stop "
            "at 0. `pyhf` in the record lists the bins."
        )


def readme(files: Collection[str], record: Mapping[str, Any]) -> str:
    """Describe the files, and how to check them."""
    rows = [f"| `{name}` | {text} |" for name, text in _FILES.items() if name in files]
    rows.append(f"| `{contents.RECORD}` | results, settings, seeds, versions and digests |")
    rows.append("| `schemas/` | the JSON schemas of these formats |")
    paragraphs = [
        "# A published likelihood",
        f"Written by bernhf {record['versions']['bernhf']}, in bundle format {record['format']}.",
        "\n".join(["| file | holds |", "|---|---|", *rows]),
        "In this folder, this checks the digests and computes every result again:",
        "    bernhf verify .",
        *_with_pyhf(files, record),
    ]
    if record["failed"]:
        paragraphs.append("**Some steps failed**: `failed` in the record says which, and why.")
    return "\n\n".join(paragraphs) + "\n"
