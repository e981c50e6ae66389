"""Running one step of a review, report or bundle, so that its failure costs no other step."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from bernhf.errors import InputError, ResultError


class Inapplicable(InputError):
    """The workspace does not allow a study. A review says so, and goes on without it."""


@dataclass(frozen=True)
class Outcome:
    """One of three: a step's `result`, why it was `skipped`, or why it `failed` to give one."""

    result: Any = None
    skipped: str = ""
    failed: str = ""


def run_step(
    step: Callable[[], Any], skip_on: type[InputError] | tuple[()] = InputError
) -> Outcome:
    """Run a step. A refusal of the kind `skip_on` skips it, and any other refusal is raised."""
    try:
        return Outcome(result=step())
    except skip_on as refusal:
        return Outcome(skipped=str(refusal))
    except ResultError as error:
        return Outcome(failed=str(error))
