"""The pdfs and data of a RooWorkspace come in with RooFit's likelihood, or are refused by name.

`roofit_files/make_files.py` made the files, and recorded RooFit's answers.
"""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.stats import norm

import bernhf

pytest.importorskip("uproot")

FILES = Path(__file__).with_name("roofit_files")
ANSWERS = json.loads((FILES / "zoo.json").read_text())
#: ROOT normalises its Landau by a second approximation, which is worth 3e-6. Its integrals over
#: bins are 2e-6 from the closed form for an exponential.
ROOT_IS_APPROXIMATE = ("landau", "landau_tail", "only_bins_shape")
COUNTS, CENTRES = np.array([75, 61, 66, 45, 38, 30]), np.arange(105, 160, 10)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    """Return a function from the names of some objects, and more lines, to a card's workspace."""
    folder = tmp_path_factory.mktemp("card")
    for name in ("zoo.root", "small.root"):
        shutil.copy(FILES / name, folder)

    def read(file, data, *pdfs, rates=(50,), lines="", mass=None):
        names = [f"p{i}" for i in range(len(pdfs))]
        pairs = zip(["data_obs", *names], [data, *pdfs], strict=True)
        card = [
            *(f"shapes {process} ch {file}.root w:{name}" for process, name in pairs),
            "bin ch\nobservation -1",
            "bin" + " ch" * len(pdfs),
            f"process {' '.join(names)}",
            f"process {' '.join(map(str, range(len(pdfs))))}",
            f"rate {' '.join(map(str, rates))}",
            lines,
        ]
        (folder / "card.txt").write_text("imax *\njmax *\nkmax *\n" + "\n".join(card))
        return bernhf.from_datacard(folder / "card.txt", mass=mass)

    read.folder = folder
    return read


def small(read, background="bkg", data="data_obs", **options):
    return read("small", data, "sig", background, rates=(20, 1), **{"mass": 125} | options)


@pytest.mark.parametrize("name", ANSWERS)
def test_a_pdf_has_roofits_likelihood_in_bins_and_on_events(read, name):
    answer = ANSWERS[name]
    for data, theirs in answer["changes"].items():
        model = bernhf.Model(read("zoo", data, name))
        changes = [model.twice_nll(point) - model.twice_nll() for point in answer["points"]]
        tolerance = 1e-5 if name in ROOT_IS_APPROXIMATE else 1e-6
        assert changes == pytest.approx(theirs, abs=tolerance), data


@pytest.mark.parametrize(
    ("name", "shapes"),
    [
        ("cb_fast", ["crystal_ball"]),
        ("cb_same_sigma", ["crystal_ball"]),
        ("recursive", ["gaussian", "voigtian", "power_law"]),
        ("dimuon_exps", ["exponential", "exponential"]),
    ],
)
def test_a_pdf_becomes_our_named_shape_where_there_is_one(read, name, shapes):
    samples = read("zoo", "events", name)["channels"][0]["samples"]
    assert [sample["shape"]["type"] for sample in samples] == shapes


def test_events_are_binned_if_every_pdf_is_a_histogram(read):
    (observation,) = read("zoo", "events", "histogram")["observations"]
    assert (len(observation["data"]), sum(observation["data"])) == (10, 40)


def test_rhalphalibs_shares_become_the_bins_themselves(read):
    def bins(name):
        (sample,) = read("zoo", "bins", name)["channels"][0]["samples"]
        return next(m["data"]["bins"] for m in sample["modifiers"] if "bins" in (m["data"] or ()))

    assert bins("rhalphabet") == bins("parametric")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("convolved", "RooFFTConvPdf 'convolved'.*no pdf of class 'RooFFTConvPdf'"),
        ("with_constraint", "RooProdPdf 'with_constraint'"),
        ("sum_of_pdfs", "'sum_of_pdfs'.*not a factor of the whole"),
        ("extended", "'extended'.*no extended pdf"),
        ("bessel", "'bessel'.*no function 'TMath::BesselI0'"),
        ("no_closed_form", "'no_closed_form'.*no closed form"),
        ("moved", "RooFormulaVar 'moved'.*neither data nor a pdf"),
        ("gausian", "gaussian"),
    ],
)
def test_what_is_not_understood_is_refused_by_name(read, name, message):
    with pytest.raises(bernhf.InputError, match=message):
        read("zoo", "events", name)


def test_a_spline_has_no_value_beyond_its_points(read):
    with pytest.raises(bernhf.InputError, match=r"RooSpline1D '\w+_at_mass'.*no value at MH = 140"):
        read("zoo", "events", "of_splines", mass=140)


def written_out(r, width, scale, background):
    """Combine's -2 ln L for the small file. `background` gives its density and its total."""
    mean = 125 * (1 + scale / 100)
    peak = norm.pdf(CENTRES, mean, width) / np.diff(norm.cdf([100, 160], mean, width))
    density, total = background
    return 2 * (20 * r + total - COUNTS @ np.log(20 * r * peak + density))


def bernstein(events, p, c):
    u = (CENTRES - 100) / 60
    curve = (1 - u) ** 2 + 2 * p * p * u * (1 - u) + c * u * u
    return events * curve / (20 * (1 + p * p + c)), events


def test_a_bernstein_pdf_becomes_a_polynomial_with_the_same_profile_likelihood(read):
    workspace = small(read, lines="width param 6 1\nscale param 0 1")
    assert [m["type"] for m in workspace["channels"][0]["samples"][1]["modifiers"]] == ["bernstein"]

    def profile(r):
        def twice_nll(v):
            width, scale, *rest = v
            return (
                written_out(r, width, scale, bernstein(300 * rest[0], *rest[1:]))
                + (width - 6) ** 2
                + scale**2
            )

        bounds = [(2, 12), (-4, 4), (0.5, 2), (0, 3), (0, 3)]
        return minimize(twice_nll, [6, 0, 1, 0.8, 0.4], bounds=bounds, tol=1e-13).fun

    ours = [bernhf.fit(workspace, fixed={"r": r}).twice_nll for r in (0.5, 2)]
    assert ours[1] - ours[0] == pytest.approx(profile(2) - profile(0.5), abs=1e-5)
    assert "bkg" in str(bernhf.select_order(workspace, max_order=3))


@pytest.mark.parametrize(
    "line", ["c param 0.4 0.1", "bkg_norm param 300 10", "c rateParam ch p0 0.4"]
)
def test_a_bernstein_pdf_keeps_its_parameters_if_anything_else_needs_them(read, line):
    workspace = small(read, lines=line)
    assert workspace["channels"][0]["samples"][1]["shape"]["type"] == "formula"
    assert any("stays a formula" in note for note in workspace["metadata"]["datacard"]["notes"])
    assert {"p", "c"} < set(bernhf.Model(workspace).parameters.names)


def test_a_multipdf_is_an_envelope_that_starts_at_its_stored_index(read):
    workspace = small(read, "choice", lines="index discrete")
    forms = [sample["form"] for sample in workspace["channels"][0]["samples"][1:]]
    # Combine counts the observable among a pdf's parameters, too.
    assert [(f["name"], f["index"], f["penalty"]) for f in forms] == [
        ("falling", 0, 2),
        ("law", 1, 2),
    ]
    model, events = bernhf.Model(workspace), "shapeBkg_p1_ch__norm"
    law = 310 * CENTRES**-3.0 * 2 / (100**-2 - 160**-2), 310
    falling = 300 * 0.02 * np.exp(-0.02 * (CENTRES - 100)) / -np.expm1(-1.2), 300
    change = model.twice_nll({"power": -3, events: 310}) - model.twice_nll({"index": 0})
    assert change == pytest.approx(
        written_out(1, 6, 0, law) - written_out(1, 6, 0, falling), abs=1e-8
    )


def test_the_mass_is_held_at_the_value_given(read):
    parameters = bernhf.Model(small(read, mass=126.5)).parameters
    assert (parameters.start[parameters.index("MH")], parameters.fixed[parameters.index("MH")]) == (
        126.5,
        True,
    )


def test_the_weights_of_a_dataset_are_counts(read):
    assert small(read, data="at_centres")["observations"] == small(read)["observations"]
    assert small(read, data="repeated")["observations"][0]["events"] == [101] * 2 + [124] * 3 + [
        150.5
    ]
    with pytest.raises(bernhf.InputError, match=r"channel 'ch'.*weights"):
        small(read, data="weighted")


@pytest.mark.parametrize("seed", range(4))
def test_a_mutated_file_is_read_or_refused(read, seed):
    """Nothing but an `InputError` may come of changed bytes, and it must come soon."""
    import uproot

    original, rng, refused = (FILES / "small.root").read_bytes(), np.random.default_rng(seed), 0
    with uproot.open(FILES / "small.root") as file:
        key, streamers = file.key("w"), file.file.fSeekInfo
    start, end = (key.fSeekKey, key.fSeekKey + key.fNbytes) if seed else (streamers, len(original))
    words = [
        b"\0\0\0\0",
        b"\xff\xff\xff\xff",
        b"\x7f\xff\xff\xff",
        b"\x40\0\0\x08",
        b"\x7f\xf8\0\0",
    ]
    for i in range(int(os.environ.get("MUTATIONS", "30"))):
        content = bytearray(original)
        for at in rng.integers(start, end - 4, rng.integers(1, 12)):
            other = rng.integers(start, end - 4)
            choices = [*words, rng.bytes(1), rng.bytes(4), original[other : other + 4]]
            word = choices[rng.integers(len(choices))]
            content[at : at + len(word)] = word
        (read.folder / "mutated.root").write_bytes(content)
        pdf, data = [("bkg", "data_obs"), ("choice", "at_centres"), ("choice", "repeated")][i % 3]
        try:
            workspace = read("mutated", data, "sig", pdf, rates=(20, 1), mass=125)
            bernhf.Model(workspace).twice_nll()
        except bernhf.InputError:
            refused += 1
    assert refused


@pytest.mark.parametrize("size", [0, 50, 300, 5000, -100])
def test_a_file_that_is_cut_short_is_refused(read, size):
    (read.folder / "short.root").write_bytes((FILES / "small.root").read_bytes()[:size])
    with pytest.raises(bernhf.InputError, match=r"short\.root"):
        read("short", "data_obs", "sig", mass=125)
