"""The parts into which an error is broken down: the one definition, for intervals and rankings.

A parameter is systematic if it has a constraint, whatever it acts on. The statistical error is the
one with all of those held. A group's share is what the error loses, in quadrature, when the group
is held.
"""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

import numpy as np

from bernhf.arrays import Bools
from bernhf.errors import InputError, Problem
from bernhf.infer.minimization.fitter import Fitter
from bernhf.modifiers import PARAMETER_KINDS

#: Labels, each with names of parameters or patterns of modifier names.
Patterns = Mapping[str, Sequence[str]]

SYSTEMATICS = "systematics"


def systematic(fitter: Fitter) -> Bools:
    """Mark the free parameters that have a constraint."""
    return fitter.model.parameters.is_constrained & ~fitter.fixed


def _set_names(fitter: Fitter) -> list[str]:
    sets = fitter.model.parameters.sets
    return [name for name, span in sets.items() for _ in range(span.start, span.stop)]


def named_groups(fitter: Fitter, patterns: Patterns) -> dict[str, Bools]:
    """Return the free members of the workspace's groups and of those with `patterns`."""
    parameters, set_names = fitter.model.parameters, _set_names(fitter)
    everyone = np.arange(len(parameters))
    groups = {name: np.isin(everyone, members) for name, members in parameters.groups.items()}
    for label, wanted in patterns.items():
        groups[label] = np.zeros(len(parameters), dtype=bool)
        for pattern in [wanted] if isinstance(wanted, str) else wanted:
            pairs = zip(parameters.names, set_names, strict=True)
            matches = [pattern in pair or fnmatchcase(pair[1], pattern) for pair in pairs]
            if not any(matches):
                raise InputError(Problem(f"group {label!r}", f"no parameter matches {pattern!r}"))
            groups[label] |= matches
    return {name: members & ~fitter.fixed for name, members in groups.items()}


def _usual_group(kind: str, set_name: str, is_constrained: bool) -> str:
    facts = PARAMETER_KINDS[kind]
    if is_constrained and facts.constraint is None:
        return SYSTEMATICS
    if not is_constrained and facts.constraint is not None:
        return str(PARAMETER_KINDS["normfactor"].ranking_group)
    return facts.ranking_group or f"polynomial {set_name}"


def groups_by_kind(fitter: Fitter, among: Bools, named: Mapping[str, Bools]) -> dict[str, Bools]:
    """Sort the parameters `among` some, if no `named` group has them, by what they are."""
    parameters = fitter.model.parameters
    left = among & ~fitter.fixed & ~np.any([*named.values(), ~among], axis=0)
    facts = zip(
        parameters.kinds, _set_names(fitter), parameters.is_constrained.tolist(), strict=True
    )
    labels = np.array([_usual_group(*one) for one in facts], dtype=object)
    return {
        f"other {label}" if label in named else label: left & (labels == label)
        for label in dict.fromkeys(labels[left])
    }
