"""The version of the method behind each step and file of a bundle.

A record names these. `verify` lists a difference as superseded, and not as a failure, if the method
now has a higher version. So raise a version whenever a change can move that part's numbers,
also by another random stream.
"""

from collections.abc import Mapping
from types import MappingProxyType

from bernhf.errors import InputError, Problem
from bernhf.spec.geometry import Json

#: The parts of a record that are no step: the likelihood's definition, and the files for others.
LIKELIHOOD, PYHF, HS3, HEPDATA = "likelihood", "pyhf", "hs3", "hepdata"

METHODS: Mapping[str, int] = MappingProxyType(
    {
        LIKELIHOOD: 3,
        "selection": 3,
        "fit": 3,
        "interval": 3,
        "cls": 3,
        "approximate_cls": 3,
        "limit": 3,
        "significance": 3,
        "grid": 3,
        "search": 3,
        "review": 3,
        PYHF: 3,
        HS3: 3,
        HEPDATA: 3,
    }
)


def superseded_methods(record: Json) -> dict[str, str]:
    """Return a sentence for each method that has a newer version than the record's.

    In a record of format 1 or 2, every method has the version 1 or 2.
    """
    recorded = {name: record.get("methods", {}).get(name, record["format"]) for name in METHODS}
    if newer := [name for name, version in recorded.items() if version > METHODS[name]]:
        cause = f"has a newer method than this release for {', '.join(newer)}"
        raise InputError(Problem("the record", cause, "Upgrade bernhf."))
    return {
        name: f"its method had the version {version}, and now has {METHODS[name]}"
        for name, version in recorded.items()
        if version < METHODS[name]
    }
