"""Pass and fail regions, their kinematic mask, and unblinding."""

import numpy as np
import pytest
from iminuit import Minuit
from scipy import stats

import bernhf

M_EDGES, PT_EDGES = np.linspace(40, 200, 17), np.array([450, 550, 700, 1000])
M, PT = np.meshgrid(M_EDGES[:-1] + 5, (PT_EDGES[:-1] + PT_EDGES[1:]) / 2, indexing="ij")
RHO = 2 * np.log(M / PT)
KEPT = (RHO > -5.5) & (RHO < -2.1)
BLINDED = (M > 110) & (M < 140) & KEPT
FAIL = 30_000 * np.exp(-M / 90 - (PT - 500) / 200)
SIGNAL = 900 * stats.norm.pdf(M, 125, 9) * (500 / PT) ** 2
TOP = np.full(M.shape, 10.0)
_RNG = np.random.default_rng(3)
COUNTS = {
    "fail": _RNG.poisson(FAIL + TOP + SIGNAL),
    "pass": _RNG.poisson(0.03 * (1 + 0.1 * (RHO + 4)) * (PT / 600) * FAIL + TOP + SIGNAL),
}


def histogram(values):
    return values, M_EDGES, PT_EDGES


def built(passing=None, counts=COUNTS, **options):
    channels = {name: {"data": histogram(values)} for name, values in counts.items()}
    channels["pass"] |= {"transfer": "fail"} | (passing or {})
    recipe = {
        "axis": ["m", "pt"],
        "keep": {"2 * log(m / pt)": [-5.5, -2.1]},
        "coordinates": ["2 * log(m / pt)", "pt"],
        "order": [1, 1],
        "backgrounds": {"top": histogram(TOP)},
        "signal": histogram(SIGNAL),
    }
    return bernhf.build(channels=channels, **recipe | options)


def test_the_fit_is_that_of_a_hand_written_likelihood():
    n_fail, n_pass, rho, pt = (
        a[KEPT] for a in (COUNTS["fail"], COUNTS["pass"], RHO + 4, PT / 600 - 1)
    )

    def twice_nll(x):
        others, free = TOP[KEPT] + x[0] * SIGNAL[KEPT], n_fail * x[5:]
        ratio = 0.03 * (x[1] + x[2] * rho + x[3] * pt + x[4] * rho * pt)
        nu, n = np.append(free + others, ratio * free + others), np.append(n_fail, n_pass)
        return 2 * (nu - n + n * np.log(n / np.abs(nu))).sum()

    minuit = Minuit(twice_nll, [1, 1, 0.1, 1, 0.1] + [1] * KEPT.sum())
    minuit.errors, minuit.strategy, minuit.tol = 0.01, 2, 1e-4
    assert minuit.migrad().hesse().valid
    fit = bernhf.fit(built())
    assert fit.values["mu"] == pytest.approx(minuit.values[0], abs=0.01 * minuit.errors[0])
    assert fit.errors["mu"] == pytest.approx(minuit.errors[0], rel=0.01)
    assert fit.goodness_of_fit.deviance == pytest.approx(minuit.fval, abs=1e-3)


@pytest.mark.parametrize("backend", ["newton", "pyhf"])
def test_asimov_data_fill_the_blinded_bins_and_no_others(backend):
    fit = bernhf.fit(built({"mask": [110, 140]}), asimov=True, backend=backend)
    assert fit.model.layout.n_rows == 2 * KEPT.sum()
    assert fit.values["mu"] == pytest.approx(1, abs=1e-2)


def test_a_kinematic_mask_alone_is_no_blinding():
    model = bernhf.Model(built())
    assert model.unmasked is model
    assert model.workspace.unblind() == model.workspace


@pytest.mark.parametrize("options", [{"passing": {"mask": [110, 140]}}, {"mask": [110, 140]}])
def test_unblinding_leaves_the_kinematic_mask(options):
    blinded = built(**options)
    assert blinded["channels"][1]["mask"] == (BLINDED | ~KEPT).ravel().tolist()
    assert bernhf.significance(blinded, asimov=True).z == pytest.approx(
        bernhf.significance(built(), asimov=True).z, rel=0.1
    )
    opened = blinded.unblind()
    assert [c["mask"] for c in opened["channels"]] == [(~KEPT).ravel().tolist()] * 2
    assert opened["channels"][1] == blinded.with_mask("pass", None)["channels"][1]
    assert bernhf.fit(opened).values["mu"] == pytest.approx(bernhf.fit(built()).values["mu"], 1e-5)


def test_the_model_holds_no_blinded_count():
    other = {name: np.where(BLINDED, 7, values) for name, values in COUNTS.items()}
    assert built(mask=[110, 140], counts=other).blinded() == built(mask=[110, 140]).blinded()


def test_erased_counts_are_not_unblinded():
    with pytest.raises(bernhf.InputError, match=r"channel 'pass': .* erased"):
        built({"mask": [110, 140]}).blinded().unblind()


def test_a_kinematic_mask_lies_inside_the_mask():
    with pytest.raises(bernhf.InputError, match=r"'fail', kinematic_mask, .* not in 'mask'"):
        built().patch([{"op": "remove", "path": "/channels/0/mask"}])


def test_the_order_is_selected_in_both_coordinates():
    selection = bernhf.select_order(built({"mask": [110, 140]}, order=[0, 0]), margin=0)
    assert selection.to_dict()["selected"] == {"shape_pass": [1, 1]}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"passing": {"transfer": "fial"}}, "channel 'pass', transfer: .* 'fial'.* 'fail'"),
        ({"passing": {"transfer": "pass"}}, "has a transfer itself"),
        ({"passing": {"rebin": [2, 1]}}, "transfer: the binnings differ"),
        ({"passing": {"keep": {"m": [40, 200]}}}, "bins that 'fail' does not keep"),
        ({"keep": {"log(mass)": [0, 9]}}, r"keep, 'log\(mass\)': there is no axis 'mass'"),
        ({"keep": {"m / pt": [5, 6]}}, "'m / pt': the range 5:6 leaves no bin"),
        ({"coordinates": ["log(m - 100)", "pt"]}, r"'pass', coordinates, 'log\(m - 100\)'"),
        ({"coordinates": "m"}, "coordinates: the data have 2 axes"),
    ],
)
def test_bad_input_names_its_place(options, message):
    with pytest.raises(bernhf.InputError, match=message):
        built(**options)
