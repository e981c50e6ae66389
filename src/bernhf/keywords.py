"""What every public function does with its keywords: check them, and explain the shared ones."""

import functools
import inspect
import re
from collections.abc import Callable, Mapping
from typing import Any, ParamSpec, TypeVar

from bernhf.errors import InputError, Problem, suggest
from bernhf.options import MEANINGS, checked

P = ParamSpec("P")
R = TypeVar("R")


class _ReadableSignature(inspect.Signature):
    """A signature that `help()` prints without its types, whose unions would fill the screen."""

    def _untyped(self) -> inspect.Signature:
        return inspect.Signature([p.replace(annotation=p.empty) for p in self.parameters.values()])

    def __str__(self) -> str:
        return str(self._untyped())

    def format(self, **how: Any) -> str:
        """Do as `__str__` does, for the `help()` of Python 3.13 and later."""
        return self._untyped().format(**how)  # type: ignore[attr-defined,unused-ignore]


def _labels_of(source: Any) -> Mapping[str, str] | None:
    """Return the display labels of a workspace, or of a model's."""
    workspace = getattr(source, "workspace", source)
    labels = workspace.get("labels") if isinstance(workspace, Mapping) else None
    return labels if isinstance(labels, Mapping) else None


def public(function: Callable[P, R]) -> Callable[P, R]:
    """Refuse a misspelt keyword, or an option outside its range, and complete the docstring.

    Each option of `bernhf.options.MEANINGS` that the function takes, and does not describe itself,
    is described under "Other Parameters". A result gets the display labels of its workspace.
    """
    signature = _ReadableSignature.from_callable(function)
    known = signature.parameters

    @functools.wraps(function)
    def call(*args: Any, **keywords: Any) -> R:
        if unknown := [name for name in keywords if name not in known]:
            place = f"{function.__qualname__.removesuffix('.__init__')}()"
            raise InputError(
                *(Problem(place, f"has no keyword {k!r}", suggest(k, known)) for k in unknown)
            )
        named = [checked(name, value) for name, value in zip(known, args, strict=False)]
        keywords = {name: checked(name, value) for name, value in keywords.items()}
        result = function(*named, *args[len(named) :], **keywords)
        if hasattr(result, "with_display_labels"):
            source = args[0] if args else keywords.get(next(iter(known)))
            if labels := _labels_of(source):
                result.with_display_labels(labels)
        return result

    call.__signature__ = signature  # type: ignore[attr-defined]
    doc = inspect.cleandoc(function.__doc__ or "")
    described = re.findall(r"^(\w+)(?: :.*)?\n    ", doc, flags=re.MULTILINE)
    if missing := [name for name in known if name in MEANINGS and name not in described]:
        entries = "".join(f"{name}\n    {MEANINGS[name]}\n" for name in missing)
        section = f"Other Parameters\n----------------\n{entries}\n"
        call.__doc__ = doc.replace("Examples\n--------", f"{section}Examples\n--------")
    return call
