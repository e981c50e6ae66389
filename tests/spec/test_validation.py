"""Each fault is refused by name, with a remedy, and what merely looks odd is accepted."""

import math

import pytest
from helpers.small_workspace import MASKED_COUNT, changed, drop, modifier, put, small_workspace

import bernhf
from bernhf import InputError, Workspace

BKG, SIG = "/channels/0/samples/0", "/channels/0/samples/1"
CR, LINE = "/channels/1/samples/0", "/channels/3/samples/0"
POLY = f"{BKG}/modifiers/0/data"
SETTINGS = "/measurements/0/config/parameters"
DIJET = {"type": "dijet", "sqrt_s": 13000, "p1": 9, "p2": -5, "p3": 0}


def on(sample, *arguments):
    return put(f"{sample}/modifiers/-", modifier(*arguments))


def setting(name, **keys):
    return put(f"{SETTINGS}/-", {"name": name, **keys})


def renamed(parent, old, new):
    return {"op": "move", "from": f"{parent}/{old}", "path": f"{parent}/{new}"}


def problems_of(document):
    with pytest.raises(InputError) as caught:
        Workspace(document)
    return caught.value.problems


# What the one message must hold, and the operations that cause it.
FAULTS = {
    "sample 'bkg', data, bin 1: is NaN": [put(f"{BKG}/data/1", math.nan)],
    "modifier 'jes', data, lo: is infinite": [put(f"{BKG}/modifiers/1/data/lo", -math.inf)],
    "bin 0: is infinite": [put(f"{BKG}/data/0", 10**400)],
    "order: is NaN": [put(f"{POLY}/order", math.nan)],
    "metadata, x: is NaN": [put("/metadata/x", math.nan)],
    "For no bound, write": [setting("mu", bounds=[[0, math.inf]])],
    "JSON cannot hold a set": [put(f"{BKG}/data", {1, 2})],
    "the key 1 is not text": [put("/metadata/x", {1: 2})],
    "surrogate": [put("/metadata/x", "\ud800")],
    "bin 2: must be a number, not text. Remove the quotes": [put(f"{BKG}/data/2", "55")],
    "must be a number, not true": [put(f"{BKG}/data/2", True)],
    "unknown key 'modifers'. Did you mean 'modifiers'?": [renamed(BKG, "modifiers", "modifers")],
    "data: unknown key 'note'. The keys here": [put(f"{BKG}/modifiers/2/data/note", None)],
    "parameter 'm0': unknown key 'note'": [put(f"{SETTINGS}/1/note", None)],
    "Did you mean 'edges'?": [renamed("/channels/0/axes/0", "edges", "edge")],
    "Did you mean 'sigma'?": [renamed(f"{SIG}/shape", "sigma", "sigam")],
    "Did you mean 'bernstein'?": [put(f"{BKG}/modifiers/0/type", "Bernstien")],
    "Did you mean 'gaussian'?": [put(f"{SIG}/shape/type", "gauss")],
    'Add "version": "1.0.0"': [drop("/version")],
    "version 4 of the format is newer": [put("/bernhf", 4), put("/future", 1)],
    "the key 'yield' is missing": [drop(f"{SIG}/yield")],
    "exactly one of 'data' and 'shape'": [put(f"{SIG}/data", [1, 2, 3])],
    "order: must be at least 0": [put(f"{POLY}/order", -1)],
    "not a fraction": [put(f"{POLY}/order", 1.5)],
    "sample 'bkg', data: has 2 values, but the channel has 3 bins": [drop(f"{BKG}/data/0")],
    "modifier 'jes', hi_data: has 2 values": [drop(f"{BKG}/modifiers/2/data/hi_data/0")],
    "modifier 'stat', data: has 1 value": [put(f"{BKG}/modifiers/3/data", [1])],
    "mask: has 2 values": [drop("/channels/0/mask/0")],
    "observation 'sr', bin 2: the count is negative (-3)": [put("/observations/0/data/2", -3)],
    "axis 'm', bin 1: the edges do not increase": [put("/channels/0/axes/0/edges/2", 110)],
    "range: [160, 100] is empty": [put("/channels/3/axes/0/range", [160, 100])],
    "magnitude is over the limit": [put("/channels/3/axes/0/range", [-1e308, 1e308])],
    "channel 'cr': has no observation": [put("/observations/1/name", "CR")],
    "2 observations are named 'cr'": [put("/observations/-", {"name": "cr", "data": [1, 0]})],
    "2 channels are named 'map'": [{"op": "copy", "from": "/channels/2", "path": "/channels/-"}],
    "2 measurements": [{"op": "copy", "from": "/measurements/0", "path": "/measurements/-"}],
    "modifier 'mu': is on this sample 2 times": [on(SIG, "mu", "normfactor")],
    "is a normfactor in channel 'sr', sample 'sig' and a normsys in channel 'cr'": [
        on(CR, "mu", "normsys", {"lo": 0.9, "hi": 1.1})
    ],
    "and a shape parameter in": [on(CR, "m0", "normfactor")],
    "'poly[1]' is also how a bernstein names": [on(CR, "poly[1]", "normfactor")],
    "a shapesys cannot be shared": [on(BKG, "sys", "shapesys", [1, 1, 1])],
    "has 2 bins here and 3 in channel 'sr'": [on(BKG, "free", "shapefactor")],
    "'hi' is -1": [put(f"{BKG}/modifiers/1/data/hi", -1)],
    "bin 0: the uncertainty is negative": [put(f"{CR}/modifiers/1/data/0", -2)],
    "bin 0: the yield under this shapesys": [put(f"{CR}/data/0", -20)],
    "the yield under this staterror": [
        put(f"{SIG}/yield", -10000),
        on(SIG, "stat", "staterror", [0, 0, 0]),
    ],
    "'order' is 1 here, but 2 in": [on(SIG, "poly", "bernstein", {"order": 1})],
    "'order' is null here": [on(SIG, "poly", "bernstein", {"order": None})],
    "'domain' is [0.0, 1.0] here, but [100.0, 160.0]": [on(CR, "poly", "bernstein", {"order": 2})],
    "'normalized' is true here": [on(SIG, "poly", "bernstein", {"order": 2, "normalized": True})],
    "has 2 orders, but the channel has one axis": [
        put(f"{POLY}/order", [2, 1]),
        drop(f"{SETTINGS}/3"),
    ],
    "bin 2: the bin centre, 145, is outside": [put(f"{POLY}/domain", [[100, 140]])],
    "the domain has 2 intervals": [put(f"{POLY}/domain", [[100, 160], [0, 1]])],
    "the end of the range, 100, is outside": [
        on(LINE, "p", "bernstein", {"order": 1, "domain": [110, 160]})
    ],
    "event 1: 99.5 is outside the range": [put("/observations/3/events/1", 99.5)],
    "has counts, but its channel is unbinned": [renamed("/observations/3", "events", "data")],
    "has events, but its channel is binned": [renamed("/observations/1", "data", "events")],
    "every sample's yield is 0": [put(f"{LINE}/yield", 0)],
    "a staterror needs bins": [on(LINE, "mc", "staterror", [1])],
    "a flag needs a bin": [put("/channels/3/mask", [False])],
    "ranges mask an unbinned channel": [put("/channels/1/mask", [[100, 120]])],
    "mask[1]: [130, 120] is empty": [put("/channels/3/mask", [[101, 102], [130, 120]])],
    "mask[0]: [0, 100] is outside the range": [put("/channels/3/mask", [[0, 100]])],
    "mask: leaves nothing of the range": [put("/channels/3/mask", [[0, 120], [120, 900]])],
    "has fewer weights than events": [put("/observations/3/weights", [1])],
    "has 'variances'": [put("/observations/3/variances", [1])],
    "has 'weights'": [put("/observations/1/weights", [1, 1])],
    "variances: has 1 value": [put("/observations/1/variances", [1])],
    "variances, bin 0: is negative": [put("/observations/1/variances", [-1, 1])],
    "is 0, but the count is not": [put("/observations/1/variances", [0, 1])],
    "implies a weight outside": [put("/observations/1/variances", [1e-30, 1])],
    "the sum of all weights is negative": [
        put("/observations/1/variances", [1, 1]),
        put("/observations/1/data/0", -2),
    ],
    "a template needs bins": [
        put("/channels/3/samples/-", {"name": "t", "data": [1], "modifiers": []})
    ],
    "applies only to unbinned": [put("/channels/1/extended", False)],
    "a histosys needs a template": [
        on(SIG, "h", "histosys", {"lo_data": [1, 1, 1], "hi_data": [2, 2, 2]})
    ],
    "a formula has one axis": [
        {"op": "copy", "from": LINE, "path": "/channels/2/samples/-"},
    ],
    "formulas need an axis": [
        {"op": "copy", "from": LINE, "path": "/channels/1/samples/-"},
        drop(CR),
    ],
    "shape, sigma: is 0, which is not above 0": [put(f"{SIG}/shape/sigma", 0)],
    "a power_law needs x above 0": [
        put(f"{LINE}/shape", {"type": "power_law", "exponent": -2}),
        put("/channels/3/axes/0/range/0", 0),
    ],
    "sqrt_s: is 13, which is not above 160": [put(f"{SIG}/shape", DIJET | {"sqrt_s": 13})],
    "the start 4 is not above 160": [put(f"{SIG}/shape", DIJET | {"sqrt_s": "width"})],
    "the start -4 is not above 0": [put(f"{SETTINGS}/2/inits", [-4])],
    "parameter 'width': a shape parameter has no default for 'inits'": [drop(f"{SETTINGS}/2")],
    "needs both 'auxdata' and 'sigmas'": [drop(f"{SETTINGS}/1/sigmas")],
    "'sigmas' must be above 0": [put(f"{SETTINGS}/0/sigmas", [0])],
    "'auxdata' holds a negative count": [setting("sys", auxdata=[-1, 1])],
    "the start 3 is outside the bounds [0, 2]": [setting("mu", inits=[3], bounds=[[0, 2]])],
    "the start -1 is outside the default bounds": [setting("mu", inits=[-1])],
    "the default start 1 is outside": [setting("mu", bounds=[[2, 5]], fixed=True)],
    "[1e-10, inf] (item 2)": [setting("stat", inits=[1, 1, -1])],
    "'poly[1]': the start 5 is outside the bounds [0, 2]": [
        setting("poly", bounds=[[0, 2]] * 3),
        setting("poly[1]", inits=[5]),
    ],
    "the bounds [5, 0] are inverted": [setting("mu", bounds=[[5, 0]])],
    "'inits' has 2 items for 3 parameters": [setting("poly", inits=[1, 1])],
    "a constraint needs both 'auxdata' and 'sigmas'": [setting("mu", sigmas=[1])],
    "is set twice": [setting("width", inits=[5])],
    "Its coefficients are poly[0] to poly[2]": [setting("poly[3]", fixed=True)],
    "Its coefficients are tf[0,1] to tf[1,1]": [setting("tf[0,0]", fixed=True)],
    "one bin of a staterror": [setting("stat[1]", fixed=True)],
}

ACCEPTED = {
    "a start above pyhf's implicit bound": [setting("mu", inits=[500])],
    "a default start outside stated bounds": [setting("mu", bounds=[[2, 5]])],
    "equal bounds": [setting("mu", bounds=[[1, 1]])],
    "a repeated, equal setting": [setting("width", inits=[4])],
    "an absent POI with settings": [
        put("/measurements/0/config/poi", "k"),
        setting("k", inits=[1]),
    ],
    "settings of a polynomial that is off": [
        put(f"{POLY}/order", None),
        setting("poly", inits=[1]),
    ],
    "a coefficient with bounds of its own": [
        setting("poly", inits=[1, 5, 1], bounds=[[0, 2]] * 3),
        setting("poly[1]", bounds=[[0, 9]]),
    ],
    "a domain that ends at the centres": [put(f"{POLY}/domain", [105, 145])],
    "order 21": [put(f"{POLY}/order", 21)],
    "an observation with no channel": [put("/observations/-", {"name": "vr", "data": [1]})],
    "events in an empty bin that is masked": [
        put("/observations/1/data/1", 2),
        put("/channels/1/mask", [False, True]),
    ],
    "events in a bin that a histosys fills": [
        put("/observations/1/data/1", 2),
        on(CR, "h", "histosys", {"lo_data": [20, 0], "hi_data": [20, 1]}),
    ],
    "a negative sample that shares a staterror": [
        put(f"{SIG}/yield", -10),
        on(SIG, "stat", "staterror", [1, 1, 1]),
    ],
    "no events": [put("/observations/3/events", [])],
}


@pytest.mark.parametrize("words", FAULTS)
def test_one_fault_gives_one_problem(words):
    (problem,) = problems_of(changed(*FAULTS[words]))
    assert words in str(problem)
    assert problem.remedy


@pytest.mark.parametrize("words", FAULTS)
def test_a_patch_is_checked_as_fully_as_a_file(words):
    with pytest.raises(InputError) as caught:
        Workspace(small_workspace()).patch(FAULTS[words])
    assert caught.value.problems == problems_of(changed(*FAULTS[words]))


@pytest.mark.parametrize("case", ACCEPTED)
def test_accepted(case):
    document = changed(*ACCEPTED[case])
    assert Workspace(document).to_dict() == document


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("data_in_empty_bin", "channel 'sr', bin 2: has events"),
        ("normsys_zero_down", "modifier 'rate': 'lo' is 0"),
        ("duplicate_names", "2 samples are named 'top'"),
        ("observation_length_shift", "observation 'a': has 3 values"),
        ("lumi_without_sigma", "parameter 'lumi': a lumi has no default for 'sigmas'"),
        ("staterror_negative_sample", "sample 'interf', modifier 'mc', bin 0: .* restate it"),
    ],
)
def test_cases_that_pyhf_gets_wrong_are_refused(cases, name, words):
    with pytest.raises(InputError, match=words):
        bernhf.load(cases / f"{name}.json")


def test_faults_of_every_kind_are_reported_together():
    wanted = [
        "sample 'bkg', data, bin 1: is NaN",
        "Did you mean 'gaussian'?",
        'Add "version": "1.0.0"',
        "'hi' is -1",
        "axis 'm', bin 1: the edges do not increase",
        "observation 'sr', bin 2: the count is negative (-3)",
        "event 1: 99.5 is outside the range",
        "'inits' has 2 items for 3 parameters",
    ]
    problems = problems_of(changed(*(step for words in wanted for step in FAULTS[words])))
    assert len(problems) == len(wanted)
    assert all(any(words in str(problem) for problem in problems) for words in wanted)


def test_the_odd_length_out_is_blamed():
    twin = {"name": "twin", "data": [1, 1], "modifiers": []}
    (problem,) = problems_of(changed(put(f"{CR}/data", [20]), put("/channels/1/samples/-", twin)))
    assert problem.place == "channel 'cr', sample 'bkg', data"


def test_a_checked_sample_is_checked_again_in_a_channel_of_another_size():
    move = {"op": "move", "from": CR, "path": "/channels/2/samples/-"}
    with pytest.raises(InputError, match="has 2 values, but the channel has 4 bins"):
        Workspace(small_workspace()).patch([move, drop("/channels/1")])


@pytest.mark.parametrize("value", [None, math.nan])
def test_the_list_of_problems_is_capped(value):
    problems = problems_of(changed(put("/observations/3/events", [value] * 5000)))
    assert len(problems) == 101
    assert "there are more" in str(problems[-1])


@pytest.mark.parametrize(
    "operations",
    [
        [put("/observations/0/data/1", -MASKED_COUNT)],
        [put("/observations/0/data/1", str(MASKED_COUNT))],
        [put("/observations/0/data/1", [MASKED_COUNT])],
        [put("/observations/0/data/1", -MASKED_COUNT), drop("/channels/0/mask/2")],
        [drop("/observations/0/data/0")],
        [drop("/observations/0/name")],
        [put("/observations/0/events", [])],
        [put("/observations/0/dta/0", 1)],
        [put("/observations/0/data/9", 1)],
        [{"op": "test", "path": "/observations/0/data", "value": []}],
    ],
)
def test_no_message_holds_a_masked_count(operations):
    with pytest.raises(InputError) as caught:
        Workspace(small_workspace()).patch(operations)
    assert not any(digits in str(caught.value) for digits in ("765432", "7.65"))
