"""Make a bundle again, and compare its results and files with those that it holds."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from importlib.util import find_spec
from itertools import product
from typing import Any

from ruamel.yaml import YAML, YAMLError

from bernhf import __version__
from bernhf.errors import BernhfError, InputError
from bernhf.interop.hs3.original import is_export, is_unchanged
from bernhf.model import Model
from bernhf.parallel import Workers
from bernhf.publishing import completeness, contents, methods
from bernhf.publishing.comparison import Comparison, Kind
from bernhf.publishing.contents import HS3, PATCHSET, STOCK, STOCK_NAMES, STOCK_PATCHSET, WORKSPACE
from bernhf.publishing.hepdata import submission_files
from bernhf.publishing.settings import BundleSettings
from bernhf.spec import Workspace
from bernhf.spec.geometry import Json
from bernhf.spec.patchset import PatchSet

#: The method that makes each file. The workspace and the patchset are input, and have none.
_METHOD_OF_FILE = {
    STOCK: methods.PYHF,
    STOCK_PATCHSET: methods.PYHF,
    STOCK_NAMES: methods.PYHF,
    HS3: methods.HS3,
}


@dataclass(frozen=True)
class Check:
    """One check: how many digests, numbers or points it `compared`, and each that differs.

    `superseded` has the differences that come from a method that has a newer version, under a
    sentence that names the two versions. They are no failures.
    """

    name: str
    compared: int
    differences: list[str]
    superseded: dict[str, list[str]] = field(default_factory=dict)

    @classmethod
    def of(cls, name: str, comparison: Comparison, superseded: str | None) -> "Check":
        """Return the check that a comparison makes."""
        return cls.listing(name, comparison.numbers, [*comparison.differences.values()], superseded)

    @classmethod
    def listing(cls, name: str, compared: int, lines: list[str], superseded: str | None) -> "Check":
        """Return a check whose `lines` are failures, unless its method is `superseded`."""
        if superseded and lines:
            return cls(name, compared, [], {superseded: lines})
        return cls(name, compared, lines)


def _outcome(record: Json, step: str) -> str:
    if step in record["failed"]:
        return f"failed ({'; '.join(record['failed'][step])})"
    if step in record["omitted"]:
        return f"left out ({record['omitted'][step]})"
    return "recorded" if step in record["results"] else "absent"


def _unsealed(hs3: Any) -> Any:
    """Return an HS3 file without its own digest, which follows the last digit of each number."""
    if not isinstance(hs3, Mapping) or not is_export(hs3) or not is_unchanged(hs3):
        return hs3
    return {**hs3, "misc": {**hs3["misc"], "bernhf": {**hs3["misc"]["bernhf"], "sha256": None}}}


def _parsed(content: Any) -> Any:
    """Return the documents of a YAML text. Anything else stands for itself."""
    try:
        return list(YAML(typ="safe").load_all(content)) if isinstance(content, str) else content
    except (YAMLError, ValueError, RecursionError):
        return content


class Replay:
    """The `files` and the `record` of a bundle, beside those that this release makes of it."""

    def __init__(self, files: Json, record: Json, workers: Workers) -> None:
        self.files, self.record = files, record
        self.settings = BundleSettings.of(record)
        self.superseded = methods.superseded_methods(record)
        self.model = Model(Workspace(files[WORKSPACE]), self.settings.measurement)
        patchset = PatchSet(files[PATCHSET], PATCHSET) if PATCHSET in files else None
        self.made, self.again = contents.assemble(
            self.model.workspace, patchset, self.settings, workers, replaying=True
        )

    def checks(self) -> Iterator[Check]:
        """Yield every check that needs the replay."""
        yield self._likelihood_at_best_fit()
        results = [*self._steps(), *self._other_parts()]
        files = list(self._likelihood_files())
        yield from (*results, *files)
        if STOCK in self.files and not any(check.differences for check in files):
            yield self._in_pyhf(as_made=not any(check.superseded for check in files))
        sound = not any(check.differences for check in (*results, *files))
        if sound and self.settings.hepdata and find_spec("hepdata_lib"):
            yield self._hepdata()

    def _compared(self, place: str, old: Any, new: Any, method: str | None = None) -> Comparison:
        """Compare results. Another release, or another method, may have added keys."""
        is_ours = self.record["versions"]["bernhf"] == __version__
        every_key = is_ours and not (method in self.superseded if method else self.superseded)
        return Comparison(place, old, new, "results" if every_key else "recorded keys")

    @property
    def _weights_are_pooled_anew(self) -> str | None:
        """Say why the likelihood of weighted bins is not that of the record, if it is not."""
        is_weighted = self.model.layout.count_weights is not None
        return self.superseded.get(methods.LIKELIHOOD) if is_weighted else None

    def _likelihood_at_best_fit(self) -> Check:
        """Evaluate -2 ln L at the recorded values. No method of fitting or of toys enters."""
        name, fit = "likelihood at the best fit", self.record["results"].get("fit", {})
        if fit.get("twice_nll") is None or fit.get("converged") is False:
            return Check(name, 0, [])
        try:
            values = {key: entry["value"] for key, entry in fit["parameters"].items()}
            twice_nll = self.model.twice_nll(values | dict(fit.get("form_indices", {})))
        except (InputError, AttributeError, KeyError, TypeError, ValueError) as error:
            return Check(name, 0, [f"results/fit/parameters is no point of the model: {error}"])
        both = ({"twice_nll": fit["twice_nll"]}, {"twice_nll": twice_nll})
        lines = list(Comparison("results/fit", *both, "results").differences.values())
        # Earlier likelihoods allowed a negative polynomial, and a negative density between events.
        left_the_domain = twice_nll == float("inf") and self.superseded.get(methods.LIKELIHOOD)
        return Check.listing(name, 1, lines, left_the_domain or self._weights_are_pooled_anew)

    def _steps(self) -> Iterator[Check]:
        """Compare each step's outcome and result. The reasons for an outcome may be reworded."""
        lists = product((self.record, self.again), ("results", "omitted", "failed"))
        for step in dict.fromkeys(step for record, key in lists for step in record[key]):
            is_file = step in _METHOD_OF_FILE
            place, method = step if is_file else f"results/{step}", _METHOD_OF_FILE.get(step, step)
            old, new = (one["results"].get(step) for one in (self.record, self.again))
            then, now = _outcome(self.record, step), _outcome(self.again, step)
            comparison = self._compared(place, old, new, method)
            lines = list(comparison.differences.values())
            if then.split()[0] != now.split()[0]:
                lines.insert(0, f"{place} is {then}, but in the replay it is {now}")
            if lines or old is not None:
                check = Check.listing(place, comparison.numbers, lines, self.superseded.get(method))
                check.differences.extend(completeness.missing_entries(step, old, new))
                yield check

    def _other_parts(self) -> Iterator[Check]:
        """Compare the settings and the tolerances, and what the record says in words."""

        def remarks(record: Json) -> Json:
            failed = {step: {"reasons": reasons} for step, reasons in record["failed"].items()}
            return {"pyhf": record["pyhf"], "notes": record["notes"], "failed": failed}

        record, again = self.record, self.again
        any_newer_method = next(iter(self.superseded.values()), None)
        settings = self._compared("settings", record["settings"], again["settings"])
        yield Check.of("settings", settings, None)
        tolerances = Comparison("tolerances", record["tolerances"], again["tolerances"], "input")
        yield Check.of("tolerances", tolerances, None)
        said = self._compared(contents.RECORD, remarks(record), remarks(again))
        yield Check.of(contents.RECORD, said, any_newer_method)

    @property
    def _is_frozen(self) -> bool:
        """Whether the files for pyhf have shapes that come from a fit."""
        stock = self.again["pyhf"] or {}
        caveats = [stock, *stock.get("points", {}).values()]
        return self.settings.freeze_shapes and any(one.get("approximation") for one in caveats)

    def _likelihood_files(self) -> Iterator[Check]:
        for name in contents.LIKELIHOOD_FILES:
            old, new = self.files.get(name), self.made.get(name)
            if old is None and new is None:
                continue
            kind: Kind = "input"
            superseded = self.superseded.get(_METHOD_OF_FILE.get(name, ""))
            if name == HS3:
                old, new = _unsealed(old), _unsealed(new)
                if old is not None and not self._carries_the_workspace(self.files[HS3]):
                    superseded = None
            elif name in _METHOD_OF_FILE:
                fitted = self._is_frozen and name != STOCK_NAMES
                kind = "fitted input" if fitted else "compiled input"
            comparison = Comparison(name, old, new, kind)
            yield Check.of(name, comparison, superseded)

    def _carries_the_workspace(self, hs3: Any) -> bool:
        """Say whether an HS3 file is an unedited export of the bundle's workspace."""
        if not (isinstance(hs3, Mapping) and is_export(hs3) and is_unchanged(hs3)):
            return False
        carried = hs3["misc"]["bernhf"]["workspace"]
        return isinstance(carried, Mapping) and all(
            not Comparison(key, carried.get(key), self.files[WORKSPACE][key], "input").differences
            for key in ("channels", "observations")
        )

    def _in_pyhf(self, as_made: bool) -> Check:
        """Have pyhf evaluate its files. Those of an older method bring their own map of names."""
        from bernhf.publishing.pyhf_crosscheck import against_pyhf

        name = "likelihood in pyhf"
        if as_made:
            files = self.made if self._is_frozen else self.files
            return Check(name, *against_pyhf(files, self.settings))
        if (self.record["pyhf"] or {}).get("approximation"):
            return Check(name, 0, [])
        count, lines = against_pyhf(self.files, self.settings, self.files.get(STOCK_NAMES, {}))
        return Check.listing(name, count, lines, self._weights_are_pooled_anew)

    def _hepdata(self) -> Check:
        """Compare the submission with the one that the checked files and record give."""
        superseded = self.superseded.get(methods.HEPDATA)
        record = self.again if superseded else self.record
        try:
            made = submission_files(self.made if superseded else self.files, record)
        except BernhfError as error:
            return Check.listing(contents.HEPDATA, 0, [f"{contents.HEPDATA}: {error}"], superseded)
        numbers = 0
        lines: list[str] = []
        for name in sorted({*made, *(n for n in self.files if n.startswith(contents.HEPDATA))}):
            kind: Kind = "results" if name.endswith(".yaml") else "input"
            old, new = (_parsed(files.get(name)) for files in (self.files, made))
            comparison = Comparison(name, old, new, kind)
            lines += comparison.differences.values()
            numbers += comparison.numbers
        return Check.listing(contents.HEPDATA, numbers, lines, superseded)
