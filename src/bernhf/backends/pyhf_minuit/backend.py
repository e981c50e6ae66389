"""The `Backend` protocol on the compiled pyhf model."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from bernhf.arrays import Bools, Floats
from bernhf.backends.protocol import EDGE_COUNT, Curvature, FitBatch, Minima
from bernhf.backends.pyhf_minuit.deviance import Deviance
from bernhf.backends.pyhf_minuit.finite_differences import Differences
from bernhf.backends.pyhf_minuit.hesse import hessian
from bernhf.backends.pyhf_minuit.lagrangian import Task
from bernhf.backends.pyhf_minuit.migrad import search
from bernhf.backends.pyhf_minuit.pyhf_model import CompiledModel
from bernhf.compiler import compile_workspace
from bernhf.errors import InputError, Problem
from bernhf.linalg.arrowhead import Arrow
from bernhf.model import Data, Model
from bernhf.spec import Workspace
from bernhf.spec.forms import as_plain_workspace

MAX_PARAMETERS = 2000  # MINUIT's matrices are dense
_USE_NEWTON = "Use the default backend, newton."


def _workspace_of(model: Model) -> Mapping[str, Any]:
    """Return the workspace with the model's bins. One for generated data has the blinded ones."""
    workspace = model.workspace
    if model.forms:
        workspace = Workspace(as_plain_workspace(workspace, model.forms.indices))
    if model.masks:
        return workspace
    workspace = workspace.blinded()
    for channel in model.workspace["channels"]:
        if "mask" in channel:
            workspace = workspace.with_mask(channel["name"], None)
    return workspace


class PyhfBackend:
    """Fits a model with pyhf's arithmetic and iminuit, one problem at a time."""

    varies_shapes = False  # formulas are compiled to templates

    def __init__(self, model: Model) -> None:
        self.model, parameters = model, model.parameters
        if len(parameters) > MAX_PARAMETERS:
            cause = f"{len(parameters):,} parameters are over the limit of {MAX_PARAMETERS:,}"
            raise InputError(Problem("the pyhf backend", cause, _USE_NEWTON))
        try:
            compilation = compile_workspace(_workspace_of(model), measurement=model.measurement)
        except InputError as error:  # the compiler's remedies are options of `compile`
            raise InputError(
                *(replace(one, remedy=_USE_NEWTON) for one in error.problems)
            ) from None
        self._constants = compilation.constants
        self._compiled = CompiledModel(compilation, parameters.names)
        self._differences = Differences(self._compiled)

        term = {what: i for i, what in enumerate(self._compiled.terms)}
        self._bins = [term[c.name, i] for c in model.layout.channels for i in c.kept]
        self._aux = [term[parameters.names[i]] for i in parameters.constrained]

    def __reduce__(self) -> tuple[type, tuple[Model]]:
        """Travel to a worker as the model alone: pyhf's objects are tied to their process."""
        return type(self), (self.model,)

    def _deviances(self, data: Data, batch: int) -> list[Deviance]:
        observed = np.empty((batch, len(self._compiled.terms)))
        observed[:, self._bins], observed[:, self._aux] = data.counts, data.aux
        return [Deviance(row, self._compiled.sigmas) for row in observed]

    def _check_constants(self, values: Floats, fixed: Bools | None = None) -> None:
        """Refuse to move a shape parameter, since its value is built into a template."""
        for name, value in self._constants.items():
            i = self.model.parameters.index(name)
            if (values[:, i] != value).any() or (fixed is not None and not fixed[..., i].all()):
                cause = f"stock pyhf can hold this shape parameter only at its start, {value:g}"
                remedy = f"Change its 'inits' in the measurement. Or: {_USE_NEWTON}"
                raise InputError(Problem(f"parameter {name!r}", cause, remedy))

    def minimize(self, problems: FitBatch) -> Minima:
        """Solve a batch of problems."""
        self._check_constants(problems.start, problems.fixed)
        minima = Minima.unsolved(problems.start)
        values, batch = minima.values, len(problems.start)
        fixed = np.broadcast_to(problems.fixed, values.shape)
        for i, deviance in enumerate(self._deviances(problems.data, batch)):
            task = Task(self._differences, deviance, ~fixed[i], problems.lower, problems.upper)
            values[i], minima.deviance[i], minima.converged[i] = self._search(task, values[i])
        return minima

    def _polynomials(self) -> tuple[Floats, Floats]:
        """Return the offsets and slopes of the polynomials' values, (parameters, rows)."""
        polynomials, unit = self.model.positive_polynomials, np.eye(len(self.model.parameters))
        return polynomials.at(0 * unit[:1])[0], polynomials.change(unit)

    def _search(self, task: Task, start: Floats) -> tuple[Floats, float, bool]:
        """Fit without the polynomials' inequalities, and with them if that breaks any."""
        polynomials = self.model.positive_polynomials
        point, deviance, converged = search(task, start)
        if polynomials.size and (not converged or polynomials.negative(point[None])[0]):
            point, deviance, converged = search(
                replace(task, polynomials=self._polynomials()), start
            )
            if polynomials.negative(point[None])[0]:
                return start, np.inf, False
        return point, deviance, converged

    def expected(self, values: Floats) -> Floats:
        """Return the expected counts, (batch, unmasked bins)."""
        self._check_constants(values)
        return self._compiled.expected(values)[:, self._bins]

    @np.errstate(all="ignore")
    def curvature(
        self, values: Floats, data: Data, fixed: Bools, *, hold_edges: bool = False
    ) -> Curvature:
        """Return the second derivatives of -ln L."""
        self._check_constants(values, fixed)
        matrices = []
        for deviance, x in zip(self._deviances(data, len(values)), values, strict=True):
            matrix = hessian(self._differences, deviance, x, ~fixed) / 2
            matrices.append(matrix + self._edge_curvature(deviance, x) if hold_edges else matrix)
        return Curvature(Arrow(np.array(matrices)))

    def _edge_curvature(self, deviance: Deviance, x: Floats) -> Floats:
        expected, jacobian = self._differences.first(x)
        empty = (deviance.observed == 0) & (deviance.sigmas == 0)
        room, normals = expected[empty], jacobian[:, empty]
        if self.model.positive_polynomials.binds(x[None])[0]:
            offsets, slopes = self._polynomials()
            room, normals = np.append(room, offsets + x @ slopes), np.hstack([normals, slopes])
        return (normals * EDGE_COUNT / np.maximum(room, EDGE_COUNT) ** 2) @ normals.T
