"""A sample's formula in HS3: its density, its integrals, and its distributions."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from bernhf.arrays import Floats
from bernhf.errors import InputError, Problem
from bernhf.interop.hs3.writing.components import Components, number
from bernhf.interop.hs3.writing.expressions import (
    clamped,
    polynomial_curve,
    polynomial_value,
    term_of,
    translated,
)
from bernhf.interop.hs3.writing.rules import fixed_rule
from bernhf.model.formula import Formula
from bernhf.model.polynomials import Factor
from bernhf.shapes.quantities import closed, expression_of
from bernhf.shapes.scales import weighted_nodes
from bernhf.spec.geometry import axis_variables
from bernhf.spec.locations import place_of
from bernhf.spec.nominal import definitions_of

_GAUSSIANS = ("gaussian", "double_gaussian", "triple_gaussian")
_CRYSTAL_BALLS = ("crystal_ball", "crystal_ball_lo")
#: A peak that starts more sigmas than this outside its axis loses digits in a difference of erfs.
_OUTSIDE = 3
#: A tail that begins this many sigmas out is no tail: exp(-alpha^2 / 2) is 1e-196.
_NO_TAIL = 30.0
#: The trapezoidal rule for the Faddeeva function has the error exp(-(pi / step)^2), here 1e-12.
_VOIGT_STEP = 0.6
_VOIGT_NODES = _VOIGT_STEP * np.arange(-9, 10)
#: A rule that misses by more than this share at some trial point is reported.
_NOTABLE_ERROR = 1e-9
_ROOT_2, _ROOT_HALF_PI = number(np.sqrt(2)), number(np.sqrt(np.pi / 2))


class Density:
    """One formula, up to a constant that `at` and `integrals` share. `notes` gains any caveat."""

    def __init__(self, out: Components, formula: Formula, notes: list[str]) -> None:
        self._out, self._formula, self._notes = out, formula, notes
        sample = formula.sample
        self._kind = sample.spec["shape"]["type"]
        self._place = place_of(channel=sample.channel.name, sample=sample.name)
        self.stem = f"{sample.channel.name}_{sample.name}"
        given = {} if self._kind == "formula" else formula.given
        self._terms = {key: term_of(out, f"{self.stem}_{key}", q) for key, q in given.items()}
        self._start = formula.arguments_at(formula.parameters.start)
        self._lo, *_, self._hi = sample.channel.edges[0]
        nodes, weights = weighted_nodes(formula.shape, self._start, self._lo, self._hi)
        #: Slopes are measured from where the yield is, so that nothing overflows.
        self._centre = float(nodes[weights.argmax()])
        if self._kind == "formula":
            self._size = self._plain_size(nodes[weights > 0])

    def _plain_size(self, nodes: Floats) -> float:
        """Return an expression's largest value. We take its logarithm, and readers do not."""
        size = float(np.exp(np.max(self._formula.shape.log_density(nodes, **self._start).value)))
        if not 1e-250 < size < 1e250:
            cause = "its formula is too large or too small for the arithmetic of HS3's readers"
            raise InputError(Problem(self._place, cause, "Divide x by a typical value."))
        return size

    def at(self, x: str) -> str:
        """Return the density as an expression in x, which is a name or a number."""
        a, centre = self._terms, number(self._centre)
        match self._kind:
            case "uniform":
                return f"(1.0+0.0*{x})"
            case "exponential":
                return f"exp({a['slope']}*({x}-{centre}))"
            case "power_law":
                return f"pow({x}/{centre},{a['exponent']})"
            case "dijet":
                s = a["sqrt_s"]
                power = f"{a['p2']}+{a['p3']}*log({x}*{centre}/({s}*{s}))"
                return f"pow(({s}-{x})/({s}-{centre}),{a['p1']})*pow({x}/{centre},{power})"
            case "formula":
                sample = self._formula.sample
                places = dict.fromkeys(axis_variables(sample.channel.spec)[0], x)
                stated = closed({"expr": sample.spec["shape"]["expr"]}, definitions_of(sample.spec))
                value = translated(self._out, self.stem, expression_of(stated), places)
                return f"{value}/{number(self._size)}"
            case "voigtian":
                return self._voigtian(x)
            case "crystal_ball" | "crystal_ball_lo":
                core, tails = self._crystal_ball(x)
                falls = (f"pow(1.0+{beyond}*{alpha}/{n},-{n})" for _, beyond, alpha, n in tails)
                return f"exp(-0.5*pow({core},2.0))*{'*'.join(falls)}"
        peaks = (f"{f}/{s}*exp(-0.5*pow(({x}-{m})/{s},2.0))" for f, m, s in self._gaussians())
        return f"({'+'.join(peaks)})"

    def _gaussians(self) -> list[tuple[str, str, str]]:
        """Return the share, mean and sigma of each Gaussian."""
        a = self._terms
        further = [
            (a[f"fraction{k}"], f"({a['mean']}+{a[f'shift{k}']})", a[f"sigma{k}"])
            for k in (2, 3)
            if f"sigma{k}" in a
        ]
        rest = "-".join(["1.0", *(share for share, _, _ in further)])
        return [(f"({rest})", a["mean"], a["sigma"]), *further]

    def _tails(self) -> list[str]:
        """Return a Crystal Ball's alpha and n below the peak, then those above."""
        a = self._terms
        if self._kind == "crystal_ball_lo":
            return [a["alpha"], a["n"], number(_NO_TAIL), a["n"]]
        return [a["alpha_lo"], a["n_lo"], a["alpha_hi"], a["n_hi"]]

    def _crystal_ball(self, x: str) -> tuple[str, list[tuple[str, str, str, str]]]:
        """Return x in sigmas, held to the core, and each tail's sign, depth, alpha and n."""
        t = f"(({x}-{self._terms['mean']})/{self._terms['sigma']})"
        alpha_lo, n_lo, alpha_hi, n_hi = self._tails()
        tails = [
            ("-", f"max(-{t}-{alpha_lo},0.0)", alpha_lo, n_lo),
            ("+", f"max({t}-{alpha_hi},0.0)", alpha_hi, n_hi),
        ]
        return clamped(t, f"-{alpha_lo}", alpha_hi), tails

    def _voigtian(self, x: str) -> str:
        """Return Re w(u + iy): a sum of Lorentzians, and the residue that the sum leaves out."""
        out, a = self._out, self._terms
        u = out.function(f"{self.stem}_u", f"({x}-{a['mean']})/({_ROOT_2}*{a['sigma']})")
        y = out.function(f"{self.stem}_y", f"0.5*{a['width']}/({_ROOT_2}*{a['sigma']})")
        heights = _VOIGT_STEP / np.pi * np.exp(-(_VOIGT_NODES**2))
        pairs = zip(heights, _VOIGT_NODES, strict=True)
        lorentzians = "+".join(f"{number(h)}/(pow({u}-{number(t)},2.0)+{y}*{y})" for h, t in pairs)
        k = number(2 * np.pi / _VOIGT_STEP)
        near = out.function(f"{y}_near", f"min({y},{number(np.pi / _VOIGT_STEP)})")
        q = out.function(f"{y}_decay", f"exp(-{k}*{y})")
        waves = f"{q}*cos(2.0*{u}*{near})-cos(2.0*{u}*{near}-{k}*{u})"
        poles = f"pow(1.0-{q},2.0)+2.0*{q}*(1.0-cos({k}*{u}))"
        residue = f"2.0*{q}*exp({near}*{near}-{u}*{u})*({waves})/({poles})"
        return out.function(f"{self.stem}_density", f"{y}*({lorentzians})+{residue}")

    def _primitive(self, x: str) -> str:
        """Return the integral of a Gaussian or Crystal Ball density from its mean to x."""
        if self._kind in _GAUSSIANS:
            peaks = (f"{f}*erf(({x}-{m})/({_ROOT_2}*{s}))" for f, m, s in self._gaussians())
            return f"{_ROOT_HALF_PI}*({'+'.join(peaks)})"
        core, tails = self._crystal_ball(x)
        text = f"{_ROOT_HALF_PI}*erf({core}/{_ROOT_2})"
        for sign, beyond, alpha, n in tails:
            # At n = 1 the closed form is 0/0, so there alone the power moves off it.
            power = f"1.0-{n}+{number(1e-8)}*exp({number(-1e18)}*pow(1.0-{n},2.0))"
            p = self._out.function(f"{self.stem}_power", power)
            rise = f"(pow(1.0+{beyond}*{alpha}/{n},{p})-1.0)/{p}"
            text += f"{sign}exp(-0.5*{alpha}*{alpha})*{n}/{alpha}*{rise}"
        return f"{self._terms['sigma']}*({text})"

    def _has_primitive(self) -> bool:
        if self._kind not in _GAUSSIANS + _CRYSTAL_BALLS:
            return False
        reach = _OUTSIDE * self._start["sigma"]
        return bool(self._lo - reach < self._start["mean"] < self._hi + reach)

    def integrals(self, edges: Floats, factors: Sequence[Factor] = ()) -> list[str]:
        """Return a function for each bin: the integral of the density times some polynomials."""
        out, wish = self._out, f"{self.stem}_integral"
        if not factors and self._has_primitive():
            ends = [out.function(f"{self.stem}_up_to", self._primitive(number(x))) for x in edges]
            return [out.function(wish, f"{b}-{a}") for a, b in pairwise(ends)]
        pieces, error = fixed_rule(self._formula, factors, edges)
        if error > _NOTABLE_ERROR:
            self._notes.append(f"{self._place}: its integral is exact only to {error:.0e}.")
        parts: list[list[str]] = [[] for _ in edges[1:]]
        for piece in pieces:
            terms = (self._node(x, w, factors) for x, w in zip(piece.x, piece.weight, strict=True))
            parts[piece.bin].append(out.function(wish, "+".join(terms)))
        return [out.sum(wish, own) for own in parts]

    def _node(self, x: float, weight: float, factors: Sequence[Factor]) -> str:
        terms = [number(weight), self.at(number(x))]
        for factor in factors:
            design = factor.at_points(np.array([x]))[:, 0]
            terms.append(polynomial_value(self._out, factor, self._names(factor), design))
        return "*".join(terms)

    def _names(self, factor: Factor) -> list[str]:
        return list(self._formula.parameters.names[factor.coefficients])

    def distributions(
        self, x: str, lo: float, hi: float, factors: Sequence[Factor]
    ) -> list[tuple[str, str]]:
        """Return distributions in x on [lo, hi], each with its share of `integrals` as a function.

        ROOT has closed forms for the standard distributions, and integrates the others to 1e-7.
        """
        out, a = self._out, self._terms

        def standard(kind: str, **terms: str) -> str:
            named = {key: out.function(f"{self.stem}_{key}", term) for key, term in terms.items()}
            return out.distribution(f"{self.stem}_shape", kind, **named)

        if not factors and self._kind in _GAUSSIANS and self._has_primitive():
            peaks = []
            for share, mean, sigma in self._gaussians():
                below, above = (f"erf(({number(e)}-{mean})/({_ROOT_2}*{sigma}))" for e in (lo, hi))
                size = f"{_ROOT_HALF_PI}*{share}*({above}-{below})"
                peak = standard("gaussian_dist", x=x, mean=mean, sigma=sigma)
                peaks.append((peak, out.function(f"{self.stem}_integral", size)))
            return peaks
        if not factors and self._kind in _CRYSTAL_BALLS:
            tails = dict(zip(("alpha_L", "n_L", "alpha_R", "n_R"), self._tails(), strict=True))
            core = {"m": x, "m0": a["mean"], "sigma_L": a["sigma"], "sigma_R": a["sigma"]}
            name = standard("crystalball_doublesided_dist", **core, **tails)
        else:
            curves = [polynomial_curve(out, f, self._names(f), x) for f in factors]
            expression = "*".join([self.at(x), *curves])
            name = out.distribution(f"{self.stem}_shape", "generic_dist", expression=expression)
        return [(name, self.integrals(np.array([lo, hi]), factors)[0])]
