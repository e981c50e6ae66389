"""Files as HEPData, ROOT and analysts write them: nothing is dropped or invented in silence."""

import copy
import json

import hist
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import uproot
from helpers.hepdata_files import as_csv, dump, th1, write_root

import bernhf
from bernhf.building import summarize_build

FLAT = {"flat": "uniform:yield=10"}
DATA = ([50, 21, 6], [0, 5, 10, 15])


@pytest.fixture
def files(shared, monkeypatch):
    monkeypatch.chdir(shared / "faults" / "files")


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def both(data, background, **options):
    """Return the observation, and the background's contents and modifiers."""
    built = bernhf.build(data, backgrounds={"b": background}, polynomial=[], **options)
    (sample,) = built["channels"][0]["samples"]
    modifiers = {m["name"]: m["data"] for m in sample["modifiers"]}
    return built["observations"][0]["data"], sample["data"], modifiers


def refused(message, *arguments, **options):
    with pytest.raises(bernhf.InputError, match=message) as caught:
        both(*arguments, **options)
    return str(caught.value)


def bars(*errors, values=(48, 20, 5)):
    return [{"value": value, "errors": list(copy.deepcopy(errors))} for value in values]


def table(*variables, bins=((200, 300), (300, 400), (400, 500))):
    rows = [
        dict(zip(("low", "high"), b, strict=True)) if len(b) == 2 else {"value": b} for b in bins
    ]
    data = {"header": {"name": "Data"}, "values": bars(values=(50, 21, 6))}
    return {
        "independent_variables": [{"header": {"name": "MET", "units": "GeV"}, "values": rows}],
        "dependent_variables": [data, *({"header": {"name": "Bkg"}} | v for v in variables)],
    }


def saved(content, folder):
    (folder / "t.yaml").write_text(dump(content))
    (folder / "t.csv").write_text(as_csv(content))
    return ["t.yaml", "t.csv"]


def test_unquoted_ranges_in_a_recipe(files, tmp_path):
    (channel,) = bernhf.build(recipe="unquoted_mask.recipe.yaml")["channels"]
    assert np.flatnonzero(channel["mask"]).tolist() == [1, 4, 5]
    (tmp_path / "t.csv").write_text("x,n\n" + "".join(f"{i}.5,9\n" for i in range(14)))
    for start in ("", "%YAML 1.1\n---\n"):
        text = "data:\tt.csv\nrange: 1:13\naxis: no\nunit: 2016-01-01\nmask: [2:4, 010:12]\n"
        (tmp_path / "r.yaml").write_text(f"{start}{text}backgrounds: {{on: uniform:yield=9}}")
        (channel,) = bernhf.build(recipe=tmp_path / "r.yaml")["channels"]
        assert np.flatnonzero(channel["mask"]).tolist() == [1, 2, 9, 10]
        assert (channel["axes"][0]["name"], channel["samples"][0]["name"]) == ("no", "on")


def test_no_sumw2_gives_no_staterror(files):
    sources = {"backgrounds": {"b": "no_sumw2.root:b"}, "signal": "no_sumw2.root:s"}
    built = bernhf.build("no_sumw2.root:data", **sources)
    assert "staterror" not in json.dumps(built.to_dict()["channels"])
    assert "none: no Sumw2" in repr(summarize_build(built))
    assert bernhf.limit(built, toys=0).observed == pytest.approx(1.878, abs=1e-3)
    refused("'Events / GeV' is a density.*--per b=1", "no_sumw2.root:data", "no_sumw2.root:density")
    _, counts, _ = both("no_sumw2.root:data", {"source": "no_sumw2.root:density", "per": 1})
    assert counts == pytest.approx(both("no_sumw2.root:data", "no_sumw2.root:b")[1])


@pytest.mark.parametrize(
    ("contents", "sumw2", "entries", "errors"),
    [
        ([49, 16, 4], None, 69, [7, 4, 2]),  # filled with no weights
        ([49, 16, 4], None, 3, None),  # set bin by bin
        ([49.5, 16, 4], None, None, None),
        ([49.5, 16, 4], [49.5, 16, 4], None, None),
        ([7, 4, 2], [49, 16, 4], 3, None),  # filled once in each bin
        ([7, 0, 0], [49, 0, 0], 1, [7, 0, 0]),  # one heavy event
        ([49.5, 16, 4], [9, 4, 1], 900, [3, 2, 1]),
    ],
)
def test_sumw2_counts_only_where_it_means_something(scratch, contents, sumw2, entries, errors):
    with uproot.recreate("h.root") as file:
        file["b"] = th1(DATA[1], np.pad(contents, 1) * 1.0, sumw2 and np.pad(sumw2, 1), entries)
    assert both(([5, 0, 0], DATA[1]), "h.root:b")[2].get("staterror_spectrum") == errors


@pytest.mark.parametrize(
    ("title", "message"),
    [
        *((t, None) for t in ("Events", "Events / bin", "Events / 5 GeV", "Entries / ( 5 )")),
        *((t, None) for t in ("Events / 5000 MeV", "Events / 139 fb^{-1}", "Events (36 fb^{-1})")),
        *((t, "density") for t in ("Events / bin width", "N [GeV**-1]", "#frac{dN}{dm}")),
        *((t, "density") for t in ("Events / 0.5", "Events / 10 GeV/c^{2}", "d#sigma/dm [fb/GeV]")),
        *((t, "cross section") for t in ("#sigma [fb]", "SIG (pb)", "Cross section")),
        *((t, "not a number of events") for t in ("a.u.", "Fraction of events", "Events [10^3]")),
    ],
)
def test_the_title_of_the_contents_is_heeded(scratch, title, message):
    with uproot.recreate("h.root") as file:
        file["b"] = th1(DATA[1], [0.0, 48, 20, 5, 0], x_title="m [GeV]", y_title=title)
    if message:
        refused(message, DATA, "h.root:b")
    else:
        assert both(DATA, "h.root:b")[1] == [48, 20, 5]
    assert both(DATA, {"source": "1*h.root:b", "per": "bin"})[1] == [48, 20, 5]


def test_table_9_is_the_same_in_root_and_csv(files):
    root, text = "hepdata_full.root:Table 9/", "hepdata_table9.csv:"
    pairs = [(f"{root}Hist1D_y1", f"{root}Hist1D_y2"), (f"{root}Data", f"{root}Graph1D_y2")]
    built = []
    for data, source in [*pairs, (f"{text}Data", f"{text}Expected Background")]:
        refused("how its errors 'error' are correlated", data, source)
        background = {"source": source, "errors": "independent"}
        built.append(bernhf.build(data, backgrounds={"b": background}).to_dict())
    assert built[0] == built[1] == built[2]
    (sample,) = built[0]["channels"][0]["samples"]
    assert sample["data"][:3] == [0, 0.95, 0.9]
    assert sample["modifiers"][1]["data"][:3] == pytest.approx([0, 0.46, 0.335])


def test_three_formats_give_one_workspace(scratch):
    errors = bars(
        {"label": "sys,MC stat", "symerror": "25%"},
        {"label": "sys,jes", "asymerror": {"plus": -2, "minus": 1.5}},
        {"label": "one side", "asymerror": {"plus": "", "minus": -0.3}},
        {"label": "theory", "symerror": 3},
    )
    content = table({"values": errors}, bins=((200, 300), (300, 400), (400, np.inf)))
    write_root(content, scratch / "t.root")
    starts = [f"{name}:" for name in saved(content, scratch)] + ["t.root:Table 1/"]
    rules = {"sys,jes": "correlated", "one side": "correlated:tail", "theory": "ignore"}
    built = []
    for start in starts:
        data, background = f"{start}Data", {"source": f"2*{start}Bkg", "errors": rules}
        refused("the bin 400:inf is open.*--range 200:400", data, background)
        assert both(data, background, range="200:400")[:2] == ([50, 21], [96, 40])
        assert both(data, background, bins=[200, 300, 600]) == (
            [50, 27],
            [96, 50],
            {
                "sys_jes": {"hi_data": [92, 42], "lo_data": [99, 56]},
                "tail": {"hi_data": [96, 50], "lo_data": [95.4, 48.8]},
                "staterror_spectrum": pytest.approx([24, np.hypot(10, 2.5)]),
            },
        )
        built.append(bernhf.build(data, backgrounds={"b": background}, range=":400").to_dict())
    assert built[0] == built[1] == built[2]
    assert built[0]["metadata"]["sources"]["spectrum"]["data"]["outside"] == 6


def test_two_blocks(files):
    name = "hepdata_two_blocks.csv"
    refused("2 dependent variables.*'Process=Data', 'Process=MC'", name, f"{name}:MC")
    data, counts, modifiers = both(f"{name}:Process=Data", f"{name}:MC")
    assert (data, counts) == ([50, 51, 52, 53, 54], [100, 101, 102, 103, 104])
    assert modifiers == {"staterror_spectrum": [2] * 5}


def test_a_packed_file_and_a_spreadsheets_copy(scratch):
    text = "#: name: T\n#: P,a,b\nSR,N,N,stat +,stat -\nlow,5,4.5,10%,-10%\nhigh,3,2,1,-1\n"
    german = text.replace(",", ";").replace(".", ",").replace("\nhigh", "\n;;;;\nhigh")
    for form in (text, german, text.replace("#: P", "A title,,\n\n#: P")):
        (scratch / "t.csv").write_text(form)
        assert both("t.csv:a", "t.csv:b") == ([5, 3], [4.5, 2], {"staterror_spectrum": [0.45, 1]})


def test_a_variable_with_no_name(scratch):
    (scratch / "t.csv").write_text("#: name: T\nSR,,,\na,5,,\nb,3,,\n")
    assert both("t.csv", "t.csv")[:2] == ([5, 3], [5, 3])


def test_a_cross_section_is_not_counts(files):
    data = ([1, 2, 3, 4], [0, 60, 100, 200, 600])
    for source in ("hepdata_table3.yaml", "hepdata_full.root:Table 3/Hist1D_y1"):
        refused("is a density", data, source)
        refused("is not a number of events", data, {"source": source, "per": 1})
        given = {"source": source, "per": 1, "scale": 1e-4, "errors": "ignore"}
        assert both(data, given)[1] == pytest.approx([42, 39.2, 16, 3.2])


def test_a_state_is_not_statistics(files):
    name = "hepdata_state_label.yaml"
    refused("'final_state_radiation' are correlated.*--errors b=", f"{name}:Data", f"{name}:Bkg")


@pytest.mark.parametrize(
    ("label", "is_statistical"),
    [
        *((label, True) for label in ("stat", "Stat.", "sys,MC stat", "MCstat", "statistical unc")),
        *((label, False) for label in ("stat+syst", "stat,sys", "Total (stat and sys)", "status")),
        (r"stat $\oplus$ lumi", False),
    ],
)
def test_whole_words_decide(scratch, label, is_statistical):
    for name in saved(table({"values": bars({"label": label, "symerror": 2})}), scratch):
        if is_statistical:
            assert both(f"{name}:Data", f"{name}:Bkg")[2] == {"staterror_spectrum": [2, 2, 2]}
        else:
            refused("are correlated", f"{name}:Data", f"{name}:Bkg")


def test_a_total_error_needs_the_users_word(files, tmp_path):
    with pytest.raises(bernhf.InputError, match=r"sample 'b'.*'stat\+syst' are correlated"):
        bernhf.build(recipe="hepdata_total_error.recipe.yaml")
    name = "hepdata_total_error.yaml"
    for how, limit in [("independent", 1.8879), ("ignore", 1.227)]:
        background = {"source": f"{name}:Bkg", "errors": how}
        built = bernhf.build(
            f"{name}:Data", backgrounds={"b": background}, signal=f"{name}:Signal", polynomial=[]
        )
        assert bernhf.limit(built, toys=0).observed == pytest.approx(limit, abs=5e-4)
    for rules, message in [("indep", "not a way"), ({"*": "ignore", "stat+sys": "ignore"}, "mean")]:
        refused(message, f"{name}:Data", {"source": f"{name}:Bkg", "errors": rules})


@pytest.mark.parametrize(("kind", "cause"), [("open", "is open"), ("missing", "no count")])
def test_a_bin_outside_the_range_does_no_harm(files, kind, cause):
    sources = [f"hepdata_{kind}_bin.yaml:{name}" for name in ("Data", "Bkg")]
    assert both(*sources, range="200:400")[:2] == ([50, 21], [48, 20])
    refused(cause, *sources)


def test_a_gap_between_bins(scratch):
    for name in saved(table({"values": bars()}, bins=((0, 1), (1, 2), (3, 4))), scratch):
        refused("bin 2:3: the source has no count", f"{name}:Data", f"{name}:Bkg")
        assert both(f"{name}:Data", f"{name}:Bkg", range="3:")[:2] == ([6], [5])


def test_named_bins(files):
    expected = ([50, 21, 6], [48, 20, 5])
    assert both("hepdata_named_bins.yaml:Data", "hepdata_named_bins.yaml:Bkg")[:2] == expected
    assert both("labelled.root:data", "labelled.root:bkg")[:2] == expected
    shuffled = hist.Hist.new.StrCat(["mm", "ee", "em"]).Double()
    shuffled[...] = [5, 48, 20]
    assert both("labelled.root:data", shuffled)[:2] == expected
    refused("'ee' here and 'SR1'", "hepdata_named_bins.yaml:Data", "labelled.root:bkg")


@pytest.mark.parametrize("axis", [hist.axis.Integer(2, 5), hist.axis.IntCategory([2, 3, 4])])
def test_an_integer_axis_is_that_of_its_root_copy(scratch, axis):
    counts = hist.Hist(axis).fill([2, 3, 3, 4])
    with uproot.recreate("h.root") as file:
        file["h"] = counts
    assert both(counts, "h.root:h")[:2] == ([1, 2, 1], [1, 2, 1])


def test_the_datas_per_serves_samples_labelled_alike(files):
    sources = [f"hepdata_density.yaml:{name}" for name in ("Data", "Bkg")]
    assert both(*sources, per=100)[:2] == ([50, 21, 24], [48, 20, 20])
    assert both(*sources, range="200:400")[:2] == ([50, 21], [48, 20])
    assert "--per b=100" in refused("is a density", *sources, per=50)


def test_a_number_that_is_also_a_qualifier(scratch):
    masses = [
        {"qualifiers": [{"name": "mass", "value": m}], "values": bars(values=[m] * 3)}
        for m in (2, 3, 4.0, 500)
    ]
    content = table(*masses)
    del content["dependent_variables"][0]
    for name in saved(content, scratch):
        refused("'2' is ambiguous.*'mass=2', 'mass=3'", f"{name}:2", f"{name}:500")
        assert both(f"{name}:mass=2", f"{name}:500")[:2] == ([2] * 3, [500] * 3)
        assert both(f"{name}:#2", f"{name}:Bkg,mass=4")[:2] == ([3] * 3, [4] * 3)


def test_the_line_with_a_nan_is_named(files):
    with pytest.raises(bernhf.InputError, match="line 2: 'NaN' is not a number"):
        bernhf.build({"events": "events_nan.csv:mass"}, range="100:200")


def test_a_list_of_masses_is_not_a_histogram(scratch):
    (scratch / "t.csv").write_text("event,mass\n1,4\n2,7\n3,12\n")
    refused("holds positions.*--events", "t.csv:mass", "uniform")
    assert both(DATA, {"source": "t.csv:mass", "weights": "none"})[1] == [1, 1, 1]


def test_events_in_every_format(scratch):
    x, w = np.random.default_rng(2).uniform(0.5, 20, (2, 200))
    pq.write_table(pa.table({"x": x, "weight": w}), "e.parquet")
    np.savez_compressed("e.npz", x=x, weight=w)
    np.save("e.npy", np.rec.fromarrays([x, w], names="x,weight"))
    np.savetxt("e.csv", np.column_stack([x, w]), delimiter=",", header="x,weight")
    with uproot.recreate("e.root") as file:
        file.mktree("t", {"x": float, "weight": float}).extend({"x": x, "weight": w})
    for source in ("e.parquet:x", "e.npz:x", "e.npy:x", "e.csv:x", "e.root:t/x"):
        refused("may have weights.*--weights b=weight", DATA, {"events": source})
        counts = both(DATA, {"events": source, "weights": "none"})[1]
        assert counts == np.histogram(x, DATA[1])[0].tolist()
        built = bernhf.build(DATA, backgrounds={"b": {"source": source, "weights": "weight"}})
        counts = built["channels"][0]["samples"][0]["data"]
        assert counts == pytest.approx(np.histogram(x, DATA[1], weights=w)[0])
        assert f"{w[x > 15].sum():.6g}" in repr(summarize_build(built))
    np.save("flat.npy", x)
    assert both(DATA, "flat.npy")[1] == np.histogram(x, DATA[1])[0].tolist()


def test_bad_event_files(scratch):
    np.save("objects.npy", np.array([{}], dtype=object))
    np.savez("objects.npz", x=np.array([{}], dtype=object))
    pq.write_table(pa.table({"null": [1.0, None], "jets": [[1.0], []]}), "e.parquet")
    for name in ("cut.parquet", "cut.npz"):
        (scratch / name).write_bytes(b"PK\x03\x04")
    for source, message in [
        ("objects.npy", "never loaded"),
        ("objects.npz", "never loaded"),
        ("e.parquet", "2 columns"),
        ("e.parquet:null", "event 1 is nan"),
        ("e.parquet:jets", "one number per event"),
        ("cut.parquet", "cannot be read"),
        ("cut.npz", "cannot be read"),
    ]:
        refused(message, DATA, source)


@pytest.mark.parametrize(
    ("columns", "cells", "errors"),
    [
        ("err_up,err_down", "3,1", 2),
        ("stat +,stat -", "3,-1", 2),
        ("stat error [%]", "10", 2),
        ("x_err,error", "9,2", 2),
        ("sumw2", "4", 2),
        ("top_jes_up,top_jes_down", "22,19", None),
        ("stat,syst", "2,3", "'syst' are correlated"),
        ("total error", "3", "'total_error' are correlated"),
        ("rel_err", "0.1", "relative"),
        ("err_up", "3", "not one up and one down"),
    ],
)
def test_no_error_column_is_dropped(scratch, columns, cells, errors):
    rows = "".join(f"{x},20,{cells}\n" for x in (2.5, 7.5, 12.5))
    (scratch / "t.csv").write_text(f"x,top,{columns}\n{rows}")
    if isinstance(errors, str):
        refused(errors, DATA, "t.csv:top")
    else:
        assert both(DATA, "t.csv:top")[2].get("staterror_spectrum") == (errors and [errors] * 3)


@pytest.mark.parametrize("row", ["abc,def,ghi", "-,-,-", "?,?,?", "garbage", ",,oops", "###,5,3"])
@pytest.mark.parametrize("header", ["low,high,count", "A title\nlow,high,count", "a,b,c"])
def test_a_damaged_first_row_is_not_a_title(scratch, header, row):
    (scratch / "t.csv").write_text(f"{header}\n{row}\n5,10,21\n10,15,6\n")
    with pytest.raises(bernhf.InputError, match=f"line {header.count(chr(10)) + 2}"):
        bernhf.build("t.csv", backgrounds=FLAT)


@pytest.mark.parametrize("text", ["mass\nabc", "mgg\n9l.5", "mass\nno data", "mass\n-"])
def test_a_damaged_first_event_is_not_a_header(scratch, text):
    (scratch / "t.csv").write_text(f"{text}\n88\n90\n")
    with pytest.raises(bernhf.InputError, match="line 2"):
        bernhf.build({"events": "t.csv"}, backgrounds=FLAT, range="80:100")


@pytest.mark.parametrize(
    "sides",
    [
        [(7.07, 7.07), (4.58, 4.58), (2.45, 2.45)],
        [(7, 7), (5, 5), (2, 2)],
        [(8.12, 7.05), (5.66, 4.55), (3.58, 2.38)],  # Poisson intervals
    ],
)
def test_error_bars_of_plain_counts_are_no_weights(scratch, sides):
    content = table()
    for row, (up, down) in zip(content["dependent_variables"][0]["values"], sides, strict=True):
        row["errors"] = [{"label": "error", "asymerror": {"plus": up, "minus": -down}}]
    for name in saved(content, scratch):
        (seen,) = bernhf.build(name, backgrounds=FLAT)["observations"]
        assert seen == {"name": "spectrum", "data": [50, 21, 6]}


def test_what_fell_outside_is_counted_unless_it_is_blinded():
    counts = hist.Hist.new.Regular(4, 0, 4).Double().fill([-1, 0.5, 0.5, 1.5, 2.5, 3.5, 9])
    events = {"events": np.array([-1, 0.5, 0.5, 1.5, 2.5, 3.5, 9])}
    for data, mask, outside in [(counts, None, 4), (counts, "0:2", 2), (events, "3:", 3)]:
        built = bernhf.build(data, backgrounds=FLAT, bins=[1, 2, 3, 4], mask=mask)
        assert summarize_build(built).channels["spectrum"]["sources"]["data"]["outside"] == outside


def test_the_command_line_says_how_to_read(files, tmp_path, cli):
    def modifiers(name, *words):
        words = [f"{name}:Data", "--background", f"b={name}:Bkg", *words, "-o", tmp_path / "w.json"]
        run = cli("build", *words)
        assert run.exit_code == 0, run.output
        (sample,) = bernhf.load(tmp_path / "w.json").to_dict()["channels"][0]["samples"]
        return sample["data"], [m["data"] for m in sample["modifiers"][1:]]

    name = "hepdata_total_error.yaml"
    assert modifiers(name, "--errors", "b=independent")[1] == [[12, 6, 2.5]]
    shifted = {"hi_data": [60, 26, 7.5], "lo_data": [36, 14, 2.5]}
    assert modifiers(name, "--errors", "b:stat+syst=correlated")[1] == [shifted]
    assert modifiers("hepdata_density.yaml", "--per", 100, "--per", "b=bin")[0] == [48, 20, 5]
