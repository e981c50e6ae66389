"""Pass and fail regions, their kinematic mask, and unblinding."""

import hist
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


def test_a_transfer_factor_starts_at_order_0():
    flat = COUNTS | {"pass": np.rint(0.03 * FAIL + TOP + SIGNAL)}
    assert built(counts=flat, order=None).summary.orders == {
        "shape_pass": {"selected": [0, 0], "used": [3, 0]}
    }


@pytest.mark.parametrize("options", [{"normalized": True}, {"polynomial": []}], ids=str)
def test_the_ratio_of_the_data_never_counts_as_known(options):
    free = bernhf.fit(built(order=[0, 0])).errors["mu"]
    assert bernhf.fit(built(order=[0, 0], **options)).errors["mu"] == pytest.approx(free, rel=1e-3)


@pytest.mark.parametrize("coordinates", [["2 * log(m / pt)", "pt"], None])
def test_the_coordinates_are_taken_where_the_recipe_says(coordinates):
    pt = np.broadcast_to(PT_EDGES[:-1] + 0.3 * np.diff(PT_EDGES), M.shape)
    first = 2 * np.log(M / pt) + 4 if coordinates else M / 100
    ratio = 0.03 * (1 + 0.2 * first) * (pt / 600)
    counts = {"fail": FAIL + TOP + SIGNAL, "pass": ratio * FAIL + TOP + SIGNAL}
    deviances = [
        bernhf.fit(
            built(counts=counts, fractional=True, coordinates=coordinates, bin_position=at)
        ).goodness_of_fit.deviance
        for at in ([0.5, 0.3], None)
    ]
    assert deviances[0] < 1e-6 < 1e-3 < deviances[1]


SIMULATED = {
    "fail": _RNG.poisson(FAIL),
    "pass": _RNG.poisson(0.025 * (1 + 0.1 * (RHO + 4)) * (PT / 600) * FAIL),
}


def counted(counts):
    """Return a histogram that knows its errors, as a bare array does not."""
    filled = hist.Hist.new.Variable(M_EDGES).Variable(PT_EDGES).Weight()
    filled[...] = np.stack([counts, counts], axis=-1)
    return filled


def with_simulation(scale=1, order=(1, 1), **options):
    sources = {k: {"source": counted(v), "scale": scale} for k, v in SIMULATED.items()}
    return built({"simulated_transfer": sources | {"order": order}}, **{"order": [0, 0]} | options)


@pytest.mark.parametrize("scale", [1, 7.5])
def test_a_simulated_transfer_factor_carries_its_uncertainty(scale):
    """Against one fit of data and simulation together, of which the constraint is a summary."""
    rho, pt, size = (RHO + 4)[KEPT], (PT / 600 - 1)[KEPT], KEPT.sum()
    simulated = {key: counts[KEPT] for key, counts in SIMULATED.items()}

    def twice_nll(x):
        ratio = 0.025 * (x[2] + x[3] * rho + x[4] * pt + x[5] * rho * pt)
        others, free = TOP[KEPT] + x[0] * SIGNAL[KEPT], COUNTS["fail"][KEPT] * x[6:]
        profiled = (simulated["fail"] + simulated["pass"]) / (1 + ratio)
        nu = np.concatenate(
            [free + others, x[1] * ratio * free + others, profiled, ratio * profiled]
        )
        n = np.concatenate([COUNTS["fail"][KEPT], COUNTS["pass"][KEPT], *simulated.values()])
        return 2 * (nu - n + n * np.log(n / np.abs(nu))).sum()

    minuit = Minuit(twice_nll, [1, 1.2, 1, 0.1, 1, 0.1] + [1] * size)
    minuit.errors, minuit.strategy, minuit.tol = 0.01, 2, 1e-4
    assert minuit.migrad().hesse().valid
    fit = bernhf.fit(with_simulation(scale))
    assert fit.values["mu"] == pytest.approx(minuit.values[0], abs=0.02 * minuit.errors[0])
    assert fit.errors["mu"] == pytest.approx(minuit.errors[0], rel=0.005)
    assert fit.values["shape_pass[0,0]"] == pytest.approx(minuit.values[1], rel=0.002)
    assert fit.errors["shape_pass[0,0]"] == pytest.approx(minuit.errors[1], rel=0.02)


@pytest.mark.slow
def test_simulation_and_data_each_select_their_own_order():
    sources = {key: counted(counts) for key, counts in SIMULATED.items()}
    workspace = built({"simulated_transfer": sources, "mask": [110, 140]}, order=None)
    assert workspace.summary.orders["simulated_pass"] == {"used": [1, 1]}
    assert workspace.selection.selected == {"shape_pass": [0, 0]}
    assert bernhf.select_order(workspace).workspace == workspace


def test_a_simulated_transfer_factor_needs_errors_and_a_pass_region():
    exact = {"pass": histogram(0.03 * FAIL), "fail": histogram(FAIL)}
    with pytest.raises(bernhf.InputError, match=r"simulated_transfer, fail: .* no errors"):
        built({"simulated_transfer": exact})
    with pytest.raises(bernhf.InputError, match="simulated_transfer: there is no pass region"):
        built({"transfer": None}, simulated_transfer=exact)
