"""Datacards of our own: Combine's likelihood, the command, and what is refused."""

import gzip
import html
import json
import random
import time
from pathlib import Path

import hist
import numpy as np
import pytest
import uproot
from helpers.combine_runs import VARIABLE, has_combine
from helpers.random_cards import MASS, ask_combine, histogram, our_answer, write_card

import bernhf

#: What `ask_combine` gave for the first random cards, with Combine 10.6.
RECORDED = json.loads(Path(__file__).with_name("datacard_answers.json").read_text())

HEAD = """\
bin a b
observation 10 20
bin a a b b
process sig bkg sig bkg
process 0 1 0 1
rate 2 8 3 18
"""
SHAPES = """\
shapes * * shapes.root $PROCESS $PROCESS_$SYSTEMATIC
bin a
observation -1
bin a a
process sig bkg
process 0 1
rate -1 -1
"""


def assert_same_answer(ours, theirs):
    assert ours["differences"] == pytest.approx(theirs["differences"], abs=1e-6)
    assert ours["starts"] == pytest.approx(
        {name: theirs["starts"][name] for name in ours["starts"]}
    )
    idle = {"jes", "jer", "jet_scale", "jer_top", "free_shape", "alone"}  # if nothing is morphed
    assert theirs["starts"].keys() - ours["starts"].keys() <= idle


@pytest.mark.parametrize("seed", range(len(RECORDED)))
def test_random_cards_have_the_likelihood_that_combine_gave(seed, tmp_path):
    assert_same_answer(our_answer(seed, tmp_path)[1], RECORDED[seed])


@pytest.mark.skipif(not has_combine(), reason=f"{VARIABLE} does not name Combine's Python")
def test_other_random_cards_against_combine_itself(tmp_path):
    jobs, ours = zip(*(our_answer(seed, tmp_path) for seed in range(100, 112)), strict=True)
    for one, theirs in zip(ours, ask_combine(jobs, tmp_path), strict=True):
        assert_same_answer(one, theirs)


@pytest.fixture
def card(tmp_path):
    """Write a card beside a file of shapes, and return its path."""
    with uproot.recreate(tmp_path / "shapes.root") as file:
        shapes = {"sig": [1, 3], "bkg": [9, 6], "bkg_jesUp": [10, 6], "bkg_jesDown": [8, 7]}
        for name, contents in {**shapes, "data_obs": [11, 7], "bkg_shortUp": [1]}.items():
            file[name] = histogram(contents, np.sqrt(contents))
        for side in ("Up", "Down"):
            file[f"bkg_empty{side}"] = histogram([0, 0], [0, 0])
            file[f"bkg_nan{side}"] = histogram([1, np.nan], [0, 0])
            file[f"bkg_plane{side}"] = hist.Hist.new.Reg(2, 0, 1).Reg(2, 0, 1).Double()
        file["bkg_shortDown"] = histogram([1], [1])

    def write(text, name="card.txt"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return write


def settings_of(workspace):
    return {s["name"]: dict(s) for s in workspace.measurement()["config"]["parameters"]}


def test_the_command_writes_a_workspace_from_any_folder(cli, card, tmp_path):
    path = card(SHAPES + "jes shape - 1\na autoMCStats 0\nscales group = jes\n")
    assert (
        cli("convert", path, "--to", "bernhf", "--output-file", tmp_path / "w.json").exit_code == 0
    )
    workspace = bernhf.load(tmp_path / "w.json")
    assert workspace == bernhf.from_datacard(path)
    config = workspace.measurement()["config"]
    assert config["groups"] == {"scales": ["jes"], "autoMCStats": ["prop_bina"]}
    assert workspace["channels"][0]["axes"] == [{"name": "m [GeV]", "edges": [0, 5, 10]}]
    assert bernhf.Model(workspace).expected({"jes": 1, "r": 0}) == pytest.approx([10, 6], rel=1e-6)


def test_a_verb_takes_a_card_with_its_options_and_patches(cli, card, tmp_path):
    path = card(SHAPES.replace("shapes.root", "$STEM.root") + "jes shape - 1\n")
    patch = [{"op": "replace", "path": "/observations/0/data/1", "value": 12}]
    (tmp_path / "patch.json").write_text(json.dumps(patch))
    done = cli(
        *("limit", path, "--keyword", "STEM=shapes", "--signal-map", "sig:mu", "--mass", 125),
        *("-p", tmp_path / "patch.json", "--toys", 0, "--json"),
    )
    workspace = bernhf.from_datacard(path, keywords={"STEM": "shapes"}, signal_map="sig:mu")
    found = json.loads(done.stdout)
    assert found["poi"] == "mu"
    assert found["observed"] == bernhf.limit(workspace.patch(patch), toys=0).observed
    assert found["observed"] > bernhf.limit(workspace, toys=0).observed + 1


@pytest.mark.slow
def test_a_card_is_published_and_reported_with_no_conversion(cli, card, tmp_path):
    path = card(HEAD + "lumi lnN 1.1 - 1.1 -\n")
    options = "--mass", 125.38, "--signal-map", ".*/sig:mu"
    assert cli("publish", path, *options, "-o", tmp_path / "bundle").exit_code == 0
    assert cli("verify", tmp_path / "bundle").exit_code == 0
    cli("report", path, *options, "-o", tmp_path / "report.html")
    page = html.unescape((tmp_path / "report.html").read_text())
    assert "card.txt --mass 125.38 --signal-map '.*/sig:mu'" in page


def test_a_card_and_a_workspace_are_not_mistaken_for_each_other(cli, card, tmp_path):
    refused = cli("add-polynomial", card(HEAD), "--sample", "bkg")
    assert refused.exit_code == 2
    assert "bernhf convert" in refused.stderr
    bernhf.save(bernhf.from_datacard(card(HEAD)), tmp_path / "workspace.txt")
    assert cli("fit", tmp_path / "workspace.txt").exit_code == 0
    refused = cli("fit", tmp_path / "workspace.txt", "--mass", 125)
    assert refused.exit_code == 2
    assert "go with a datacard" in refused.stderr


@pytest.mark.parametrize("verb", [("convert", "--to", "bernhf"), ("fit",)])
@pytest.mark.parametrize("name", ["card.txt", "shapes.root"])
def test_the_result_is_never_written_over_an_input(cli, card, tmp_path, name, verb):
    path = card(SHAPES)
    before = (tmp_path / name).read_bytes()
    done = cli(*verb, path, "--output-file", tmp_path / name)
    assert (done.exit_code, (tmp_path / name).read_bytes()) == (2, before)


@pytest.mark.parametrize(
    ("name", "saved"),
    [
        ("card.txt", lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")),
        ("card.dat", lambda text: text.replace(" ", "\t").encode()),
        ("card", lambda text: f"\xb5 \xe0 la carte\n\n{text}  # the end".encode("latin-1")),
        ("card.txt.gz", lambda text: gzip.compress(text.encode())),
    ],
)
def test_a_card_is_read_however_it_was_saved(cli, card, name, saved):
    text = HEAD + "lumi lnN 1.1 - 1.1 -\n"
    done = cli("convert", card(saved(text), name), "--to", "bernhf")
    assert json.loads(done.stdout)["channels"] == bernhf.from_datacard(card(text))["channels"]


def test_ranges_are_kept_only_if_the_card_states_them(card):
    lines = "lumi lnN 1.1 - - -\nfree rateParam a bkg 1\nranged rateParam b bkg 2 [0,5]\n"
    parameters = bernhf.Model(bernhf.from_datacard(card(HEAD + lines))).parameters
    bounds = dict(
        zip(parameters.names, zip(parameters.lower, parameters.upper, strict=True), strict=True)
    )
    assert bounds == {
        "r": (0, np.inf),
        "lumi": (-np.inf, np.inf),
        "free": (-1e30, 1e30),
        "ranged": (0, 5),
    }


def test_a_formula_may_have_arguments_of_any_name(card):
    lines = "a-b extArg 3\nin.ner rateParam b bkg 2*@0 a-b\nouter rateParam a bkg @0+1 in.ner\n"
    model = bernhf.Model(bernhf.from_datacard(card(HEAD + lines)))
    assert model.expected({"a-b": 0.5, "r": 0}) == pytest.approx([16, 18])


def test_several_strengths(cli, card):
    maps = "--signal-map", "a/sig:r_a[2,-5,5]", "--signal-map", "b/.*g$:r_b"
    workspace = bernhf.Workspace(
        json.loads(cli("convert", card(HEAD), "--to", "bernhf", *maps).stdout)
    )
    assert bernhf.Model(workspace).poi == "r_a"
    assert settings_of(workspace) == {"r_a": {"name": "r_a", "inits": [2], "bounds": [[-5, 5]]}}
    assert bernhf.Model(workspace).expected({"r_b": 3}) == pytest.approx([12, 63])
    with pytest.raises(bernhf.InputError, match="matches no CHANNEL/PROCESS"):
        bernhf.from_datacard(card(HEAD), signal_map=".*/ggH:r")


def test_words_in_shapes_lines(card):
    path = card(SHAPES.replace("shapes.root", "$STEM.root"))
    with pytest.raises(bernhf.InputError, match="--keyword STEM=VALUE"):
        bernhf.from_datacard(path)
    assert bernhf.from_datacard(path, keywords={"STEM": "shapes"})["observations"][0]["data"] == [
        11,
        7,
    ]


@pytest.mark.parametrize("comma", [",", " , "])
def test_histograms_in_a_table_are_those_in_root(card, tmp_path, comma):
    shapes = {"sig,nominal": [1, 3], "bkg,nominal": [9, 6], "data_obs,nominal": [11, 7]}
    shapes |= {"bkg,jesUp": [10, 6], "bkg,jesDown": [8, 7]}
    rows = [
        f"a,{labels},{i},{n},{n}" for labels, bins in shapes.items() for i, n in enumerate(bins)
    ]
    header = "channel,process,systematic,bin,sum_w,sum_ww"
    (tmp_path / "shapes.csv").write_text("\n".join([header, " ", *rows]).replace(",", comma))
    text = SHAPES + "jes shape - 1\na autoMCStats 10"
    line = "shapes * * shapes.csv $CHANNEL:$PROCESS $CHANNEL:$PROCESS:$SYSTEMATIC,sum_w:sum_ww"
    from_table = bernhf.from_datacard(card("\n".join([line, *text.splitlines()[1:]])))
    from_root = bernhf.from_datacard(card(text))
    assert from_table["observations"] == from_root["observations"]
    values = {"jes": 0.7, "prop_bina_sig_count[1]": 1.2}
    nlls = [bernhf.Model(one).twice_nll(values) for one in (from_table, from_root)]
    assert nlls[0] == pytest.approx(nlls[1], rel=1e-12)


def test_of_several_cycles_the_one_that_root_reads_is_taken(card, tmp_path):
    with uproot.update(tmp_path / "shapes.root") as file:
        file["sig"] = histogram([5, 5], [1, 1])
    workspace = bernhf.from_datacard(card(SHAPES))
    assert workspace["channels"][0]["samples"][0]["data"] == [1, 3]
    assert "several cycles of 'sig'" in workspace["metadata"]["datacard"]["notes"][0]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("lumi lnN 1.1 - - -\n" + HEAD, "Line 1 is read as a remark"),
        (HEAD + "lumi lnN 1.1 - - - 1.2", "Line 7 has more entries"),
        (HEAD + "jes shape 1 - - -", "does nothing to a counted process: line 7"),
        (HEAD + "* autoMCStats 0", "autoMCStats needs TH1s"),
        (HEAD + "x lnN 1.1 - - -\nnuisance edit drop * * y", "line 8 matches nothing"),
    ],
)
def test_what_combine_ignores_is_noted(card, text, words):
    assert words in bernhf.from_datacard(card(text))["metadata"]["datacard"]["notes"][0]


LUMI = HEAD + "lumi lnN 1.1 - - -\n"
REFUSED = {
    "no 'rate' line": HEAD.replace("rate", "rates"),
    "line 1: imax is 3, but the number of channels is 2": "imax 3\n" + HEAD,
    "line 1: kmax is 2, but the number of nuisances is 1": "kmax 2\n" + LUMI,
    "line 2: '1,5' is not a number": HEAD.replace("10", "1,5"),
    "line 6: it has 3 values, but the 'bin' line has 4": HEAD.replace(" 18", ""),
    "'sig' is signal in some channels": HEAD.replace("0 1 0 1", "0 1 2 1"),
    "channel 'c' has no observation": HEAD.replace("a a b b", "a a b c"),
    "channel 'a': it has no observed count": HEAD.replace("observation 10 20\n", ""),
    "channel 'b': no process has a rate": HEAD.replace("3 18", "0 0"),
    "line 7: 'lnn' is no directive of a datacard. Did you mean 'lnN'": HEAD + "x lnn 1 1 1 1",
    "line 7: 'x' is a dFD": HEAD + "x dFD 8 1 1 1 1",
    "line 7, 'x', channel 'b', process 'sig': '-1.1' is negative": HEAD + "x lnN 1 1 -1.1 1",
    "line 7, 'x', channel 'a', process 'sig': 'nan' is not": HEAD + "x lnN nan 1 1 1",
    "3 events times 0.1 are not the rate, 8": HEAD + "x gmN 3 - 0.1 - -",
    "line 7: '0.1/0.2' is not a two-sided error": HEAD + "x param 0 0.1/0.2",
    "line 8: 'lumi' is a lnN on line 7": LUMI + "lumi lnU - 2 - -",
    "line 7: no process is 'bgk'": HEAD + "x rateParam * bgk 1",
    "line 7: the start 9 is outside": HEAD + "x rateParam a bkg 9 [0,5]",
    "line 7: 'x' has the argument 'y'": HEAD + "x rateParam a bkg @0 y",
    "depends on itself": HEAD + "x rateParam a bkg @0 y\ny rateParam b bkg @0 x",
    "line 7.*system": HEAD + 'x rateParam a bkg system("ls")*@0 r',
    "the group 'g' has 'lumy'": LUMI + "g group = lumy",
    "line 8: the group 'g' has not been defined": LUMI + "g group += lumi",
    "line 7: no RooMultiPdf": HEAD + "index discrete",
    "line 8: there is no nuisance 'x' to rename": LUMI + "nuisance edit rename x y",
    "line 8: 'lumi' has an effect": LUMI + "nuisance edit add sig a lumi lnN 1.2",
    "line 8: the pattern .* is too intricate": LUMI + "nuisance edit drop * * (a+)+b",
    "over 200 characters": HEAD + "x" * 201 + " lnN 1 1 1 1",
    "over 200,000 lines": "\n" * 200_001,
    "over 50,000 columns": "bin" + " a" * 50_001,
    "line 1: there is no file": SHAPES.replace("shapes.root", "lost.root"),
    "cannot be read as a ROOT file": SHAPES.replace("shapes.root", "card.txt"),
    "is a table": SHAPES.replace("shapes.root", "shapes.pkl"),
    "--mass M": SHAPES.replace("$PROCESS ", "$PROCESS$MASS "),
    "has no 'bkg_jerUp'. Did you mean 'bkg_jesUp'": SHAPES + "jer shape - 1",
    "the rate is 20, but the shape adds up to 15": SHAPES.replace("-1 -1", "-1 20"),
    "the observation is not the total of data_obs": SHAPES.replace("n -1", "n 19"),
    "not a TH1 with the 2 bins of the data": SHAPES + "short shape - 1",
    "needs a total above 0": SHAPES + "empty shape - 1",
    "bkg_nanUp: a bin or its error is not a finite number": SHAPES + "nan shape - 1",
    "this is a TH2D": SHAPES + "plane shape - 1",
    "line 8: the hist-mode is 0": SHAPES + "a autoMCStats 0 0 0",
}


@pytest.mark.parametrize("words", REFUSED)
def test_a_fault_is_refused_by_its_place(card, words):
    with pytest.raises(bernhf.InputError, match=words):
        bernhf.from_datacard(card(REFUSED[words]))


def test_every_faulty_line_is_listed(card):
    with pytest.raises(bernhf.InputError) as caught:
        bernhf.from_datacard(card(HEAD + "x lnN 1\ny param 1\nz lnN 1 1 1 1\nw what\n"))
    assert [problem.place.split(", ")[1] for problem in caught.value.problems] == [
        "line 7",
        "line 8",
        "line 10",
    ]


WORDS = [
    "-",
    "*",
    "0",
    "-1",
    "1e308",
    "1e-320",
    "nan",
    "1/0",
    "2/3",
    "[1,0]",
    "[0,1e99]",
    "(",
    "@9",
]
WORDS += ["a:b", "\0", "$X", "\xb5", "FAKE", "..", "/", "9" * 400, "r", "MH", "1e20", "\u0663"]


def mutated_text(text, rng):
    lines = [line.split() for line in text.splitlines()]
    for _ in range(rng.randint(1, 3)):
        line, other = rng.choices([line for line in lines if line], k=2)
        place, change = rng.randrange(len(line)), rng.random()
        if change < 0.8:
            line[place] = rng.choice(
                [rng.choice(WORDS), rng.choice(other), other[min(place, len(other) - 1)]]
            )
        elif change < 0.9:
            del line[place]
        else:
            lines.insert(rng.randrange(len(lines)), list(line))
    return "\n".join(map(" ".join, lines))


def read_or_refused(path):
    start = time.process_time()
    try:
        bernhf.Model(bernhf.from_datacard(path, mass=MASS)).twice_nll()
    except bernhf.InputError:
        return False
    finally:
        assert time.process_time() - start < 5
    return True


@pytest.mark.parametrize("seed", range(4))
def test_a_mutated_card_is_read_or_refused(seed, tmp_path):
    path, rng, outcomes = write_card(seed, tmp_path)[0], random.Random(seed), set()
    text = path.read_text()
    for _ in range(40):
        path.write_text(mutated_text(text, rng))
        outcomes.add(read_or_refused(path))
    assert outcomes == {True, False}


@pytest.mark.parametrize("seed", range(2))
def test_a_mutated_file_of_shapes_is_read_or_refused(seed, card, tmp_path):
    path, rng, outcomes = (
        card(SHAPES + "jes shape - 1\na autoMCStats 0"),
        random.Random(seed),
        set(),
    )
    with uproot.open(tmp_path / "shapes.root") as file:
        histograms = {
            name: file[name].to_hist()
            for name in ("sig", "bkg", "bkg_jesUp", "bkg_jesDown", "data_obs")
        }
    with uproot.recreate(tmp_path / "plain.root", compression=None) as file:
        file.update(histograms)
    content = (tmp_path / "plain.root").read_bytes()
    filled = [i for i, byte in enumerate(content[:8000]) if byte]
    for _ in range(100):
        changed = bytearray(content)
        for place in rng.sample(filled, 4):
            changed[place] = rng.choice([0, 255, 127, rng.randrange(256)])
        (tmp_path / "shapes.root").write_bytes(changed)
        outcomes.add(read_or_refused(path))
    assert outcomes == {True, False}
