"""The objects that a datacard names as `workspace:object`, with the meanings that Combine gives."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from bernhf.errors import InputError, Problem
from bernhf.files import FilePath
from bernhf.interop.roofit.channels import CLASSES, Channel, Translation
from bernhf.interop.roofit.components import Component, Events, Histogram, Json
from bernhf.interop.roofit.densities import Steps
from bernhf.interop.roofit.finishing import finish
from bernhf.interop.roofit.special_functions import smooth_sign
from bernhf.interop.roofit.terms import Operand, Term, parameter, product, term_of, total
from bernhf.interop.roofit.translator import Parameters, Translator, placed
from bernhf.interop.roofit.writing import Writer
from bernhf.interop.rooworkspace.stored_objects import RootFile, StoredWorkspace
from bernhf.shapes.quantities import Quantity
from bernhf.spec.locations import quoted


@dataclass(frozen=True)
class RooPdf:
    """A pdf, with the object named like it plus `_norm`, by which Combine multiplies its rate."""

    component: Component
    norm: Component | None


Shape = Histogram | Events | RooPdf
#: A `shape` line on a process: its parameter, its scale, and the shapes at +1 and -1.
Morph = tuple[str, float, Shape, Shape]


class RooFiles:
    """The workspaces of one card.

    Parameters
    ----------
    values
        Variables to hold at these values, such as `MH`.
    named
        The parameters that the card names. Any other constant variable becomes a number.
    renamed
        New names for variables.
    """

    def __init__(
        self,
        *,
        values: Mapping[str, float] | None = None,
        named: Collection[str] = (),
        renamed: Mapping[str, str] | None = None,
    ) -> None:
        self._translation = Translation(Parameters(values, named, renamed))
        self._files: dict[FilePath, RootFile] = {}

    @property
    def notes(self) -> list[str]:
        """What the user should know of the translation."""
        held = (
            f"{name} is held at the value given. Its workspace leaves it free, and so does Combine "
            f"without --freezeParameters {name}."
            for name in self._translation.parameters.held
        )
        return [*held, *self._translation.notes]

    @property
    def indices(self) -> set[str]:
        """The names of the indices of the `RooMultiPdf`s that are in use."""
        return set(self._translation.choices)

    def _workspace(self, path: FilePath, name: str) -> tuple[StoredWorkspace, str]:
        workspace, _, inner = name.partition(":")
        if path not in self._files:
            self._files[path] = RootFile(Path(path))
        return self._files[path].workspace(workspace), inner

    def get(self, path: FilePath, name: str) -> Shape | None:
        """Return the data or the pdf `workspace:object`, or None if the workspace has neither."""
        workspace, inner = self._workspace(path, name)
        if (data := workspace.data(inner)) is not None:
            return data
        if (component := workspace.component(inner)) is None:
            return None
        if not component.is_pdf:
            component.refuse("is neither data nor a pdf")
        return RooPdf(component, workspace.component(f"{inner}_norm"))

    def names(self, path: FilePath, name: str) -> list[str]:
        """Return what the workspace of `workspace:object` holds, to suggest for a wrong name."""
        return self._workspace(path, name)[0].names()

    def quantity(self, path: FilePath, name: str) -> tuple[Quantity, Json]:
        """Return the variable or function `workspace:object`, and the definitions that it names."""
        workspace, inner = self._workspace(path, name)
        if (component := workspace.component(inner)) is None:
            raise InputError(Problem(workspace.place, f"there is no variable {quoted(inner)}"))
        parameters = self._translation.parameters
        term, writer = (
            Translator(CLASSES, parameters).term(component),
            Writer(parameters, stem=inner),
        )
        with placed(component.place):
            return writer.quantity(term), writer.definitions

    def channel(self, data: Shape, processes: Sequence[Shape], *, name: str) -> "RooChannel":
        """Return a channel, given its data and the nominal shapes of all its processes."""
        with placed(f"channel {quoted(name)}"):
            if isinstance(data, RooPdf):
                data.component.refuse("is a pdf, and the channel's data must be data")
            pdfs = [p.component if isinstance(p, RooPdf) else p for p in processes]
            if any(isinstance(pdf, Events) for pdf in pdfs):
                cause = "a process is a RooDataSet, of which Combine makes a RooKeysPdf"
                raise InputError(Problem("", cause, "Give it as a RooDataHist or a pdf."))
            kept = [pdf for pdf in pdfs if not isinstance(pdf, Events)]
            return RooChannel(self._translation, name, data, kept)

    def settings(self) -> list[Json]:
        """Return the start and range of each variable and index that is in use."""
        return self._translation.settings()

    def finish(self, document: Json) -> Json:
        """Return a workspace, once it is whole, with its forms and Bernstein pdfs settled."""
        return finish(self._translation, document)


class RooChannel(Channel):
    """A channel of a card, some of whose shapes are pdfs or events."""

    def samples(
        self, pdf: RooPdf, *, name: str, rate: float, signal: bool, morphs: Sequence[Morph] = ()
    ) -> list[Json]:
        """Return the samples of a process, which expects its rate times its `_norm`."""
        component = pdf.component
        if component.kind == "RooExtendPdf":
            component.refuse("Combine takes no extended pdf", "Give its events as a `_norm`.")
        steps = self._morphed(component, morphs) if morphs else None
        alias = f"shape{'Sig' if signal else 'Bkg'}_{name}_{self.name}__norm"
        return self.samples_of(component, name, rate * self._norm(pdf.norm, alias), steps)

    def _norm(self, norm: Component | None, alias: str) -> Term:
        """Combine renames a `_norm` for each process, so a variable there is the process's own."""
        if norm is None:
            return term_of(1)
        parameters = self.translator.parameters
        if norm.kind == "RooRealVar" and norm.name not in parameters:
            return parameters.term(norm, alias)
        return self.translator.term(norm)

    def nominal_total(self, pdf: RooPdf) -> float:
        """Return the sum of a `RooParametricHist`, with which its variations are compared."""
        return total(self._parametric_bins(pdf.component).contents).value

    def _parametric_bins(self, pdf: Component) -> Steps:
        steps = self.translator.density(pdf)
        if pdf.kind != "RooParametricHist" or not isinstance(steps, Steps):
            pdf.refuse("it has a shape line, and Combine morphs only histograms")
        return steps

    def _morphed(self, pdf: Component, morphs: Sequence[Morph]) -> Steps:
        """Each variation shifts a bin by a fixed amount, and several multiply as ratios."""
        steps = self._parametric_bins(pdf)
        bins = list(map(term_of, steps.contents))
        ratios: list[list[Operand]] = [[] for _ in bins]
        for name, scale, up, down in morphs:
            ends = [end.counts.tolist() for end in (up, down) if isinstance(end, Histogram)]
            if scale != 1 or [len(end) for end in ends] != [len(bins)] * 2:
                pdf.refuse(f"{quoted(name)} needs a scale of 1, and two RooDataHists with its bins")
            theta = parameter(name, 0)
            even = theta * smooth_sign(theta)
            for factors, content, hi, lo in zip(ratios, bins, *ends, strict=True):
                shift = theta * ((hi - lo) / 2) + even * ((hi + lo) / 2 - content.value)
                factors.append(1 + shift / content)
        contents = [product([content, *more]) for content, more in zip(bins, ratios, strict=True)]
        return replace(steps, contents=list(contents))
