"""Delimited text as people save it."""

import gzip

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bernhf

EDGES = [100, 102.5, 105, 107.5, 110]
COUNTS = [1234, 980, 0, 12]
CLEAN = "low,high,count\n100,102.5,1234\n102.5,105,980\n105,107.5,0\n107.5,110,12\n"
CENTRES = "101.25 1234\n103.75 980\n106.25 0\n108.75 12\n"
FLAT = {"flat": "uniform:yield=10"}
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    """Build from some text, and return the axis and the observation."""
    path = tmp_path_factory.mktemp("text") / "table.csv"

    def run(text, column="", events=False, **options):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        source = f"{path}:{column}" if column else path
        built = bernhf.build({"events": source} if events else source, backgrounds=FLAT, **options)
        seen = built["observations"][0]
        return built["channels"][0]["axes"][0], seen["data"] if "data" in seen else seen["events"]

    return run


SAME = {
    "clean": CLEAN,
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "gzip": gzip.compress(CLEAN.encode()),
    "title beyond ASCII": "Größe\n" + CLEAN,
    "names with spaces": "".join(f"a b,{line}\n" for line in CLEAN.split()),
    "names and decimal commas": "".join(f"a {line}\n" for line in GERMAN.split()).replace(";", " "),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", " | "),
    "aligned": CLEAN.replace(",", "    "),
    "spaces after commas": CLEAN.replace(",", ", "),
    "quoted": "".join(f'"{line}"\n'.replace(",", '","') for line in CLEAN.split()),
    "decimal commas": GERMAN,
    "decimal commas and spaces": GERMAN.replace(";", " "),
    "thousands points": GERMAN.replace("1234", "1.234"),
    "thousands gaps": GERMAN.replace("1234", "1\u00a0234"),
    "thousands commas": CLEAN.replace("1234", '"1,234"'),
    "titles": "Dijet events of 2016,,\nRun,7\n,,\n" + CLEAN + ",,\n\n",
    "units": CLEAN.replace("count\n", "count\nGeV,GeV,events\n"),
    "case": CLEAN.replace("low,high,count", "Bin Low ,BinHigh,COUNTS"),
    "empty rows": CLEAN.replace("980\n", "980\n\n   \n# a note\n"),
    "no header": CLEAN.partition("\n")[2],
    "reversed": "\n".join(",".join(line.split(",")[::-1]) for line in CLEAN.split()),
    "descending": "\n".join(CENTRES.splitlines()[::-1]),
    "centres": CENTRES,
    "centres under a title": "Diphoton counts of 2015 data\n" + CENTRES,
    "savetxt": "# count centre\n1.234e3 101.25\n9.8e2 103.75\n0 106.25\n12.0 108.75\n",
    "pandas": ",mgg,n\n0,101.25,1234\n1,103.75,980\n2,106.25,0\n3,108.75,12\n",
    "numbered": "bin,mgg,n\n1,101.25,1234\n2,103.75,980\n3,106.25,0\n4,108.75,12\n",
    "lower edges": "edge,count\n100,1234\n102.5,980\n105,0\n107.5,12\n",
    "final edge": "edge,count\n100,1234\n102.5,980\n105,0\n107.5,12\n110,\n",
    "hepdata": "#: name: Table 1\nM [GeV],M [GeV] LOW,M [GeV] HIGH,Events / 2.5 GeV,stat +,stat -\n"
    + "".join(
        f"1,{row},{n**0.5:.1f},-{n**0.5:.1f}\n"
        for row, n in zip(CLEAN.split()[1:], COUNTS, strict=True)
    ),
}


@pytest.mark.parametrize("form", SAME)
def test_forms_of_one_table_read_alike(read, form):
    axis, counts = read(SAME[form])
    assert (axis["edges"], counts) == (EDGES, COUNTS)


REFUSED = [
    (CLEAN.replace("100,", "n/a,"), r"line 2: 'n/a' is not a number"),
    (CLEAN.replace("100,102.5", "n/a,n/a"), r"2 problems"),
    (CLEAN.replace("980", ""), r"line 3: the cell is empty"),
    (CLEAN.replace("980", "nan"), r"line 3: 'nan' is not a number"),
    (CLEAN.replace("980", "1e999"), r"line 3: '1e999' is too large"),
    (CLEAN.replace("980", "-4"), r"bin 102.5:105: the count is negative"),
    (CLEAN.replace("1234", "1,234"), r"line 2: .* has 4 cells"),
    (CLEAN.replace("105,107.5,0\n", ""), r"line 4: this bin starts at 107.5, but .* ends at 105"),
    (CLEAN.replace("980", '"980'), r"line 3: the quotation marks"),
    (CLEAN + "Total,,2226\n", r"line 6: 'Total' is not a number"),
    (CENTRES.replace("108.75", "110"), r"line 4: the centres are uneven.*column of widths"),
    (CENTRES.replace("103.75", "101.25"), r"listed twice"),
    ("x;count\n1;1.000\n2;980\n", r"line 2: '1.000' may mean 1.000 or 1000.*--decimal"),
    ("x,count\n1,2.000\n2,980\n", r"line 2: '2.000' may mean"),
    ('x,count\n1,"1,234"\n2,980\n', r"line 2: '1,234' may mean"),
    ("x;count\n1,5;3\n2.5;4\n", r"line 3: '2.5' does not have the decimal mark ','"),
    ("1 10 3.2\n2 20 4.5\n3 7 2.6\n", r"3 columns of numbers, and no header"),
    ("x,data,background events\n1,2,3\n2,3,4\n", r"any of the columns .*FILE:COLUMN"),
    ("x,Events / GeV\n10,4\n20,3\n", r"'Events / GeV' is a density.*--per 1"),
    ("x,y\n10,0.4\n20,0.3\n", r"multiplied by the bin width: this is a density"),
    ("low,high,count\n", r"no rows of numbers"),
    ((CLEAN + "# Größe\n").encode("latin-1"), r"table.csv, line 6: the file is not UTF-8"),
    (CLEAN.encode("utf-16"), r"not UTF-8"),
]


@pytest.mark.parametrize(("text", "message"), REFUSED)
def test_what_is_wrong_or_ambiguous_is_named(read, text, message):
    with pytest.raises(bernhf.InputError, match=message):
        read(text)


def test_the_remedies_work(read):
    assert read("x;count\n1;1.000\n2;980\n", decimal=",")[1] == [1000, 980]
    assert read("x;count\n1;1.000\n2;980\n", decimal=".")[1] == [1, 980]
    assert read("low,high,Events / GeV\n0,3,0.333\n3,9,20.5\n", per=1)[1] == [1, 123]
    assert read("x,y\n10,0.4\n20,0.3\n", fractional=True)[1] == [0.4, 0.3]
    assert read("x,data,events\n1,2,3\n2,3,4\n", column="EVENTS")[1] == [3, 4]
    axis, counts = read("0 2 7 5\n2 4 8 6\n", column="4")
    assert (axis["edges"], counts) == ([0, 2, 4], [5, 6])
    assert read("x,n,width\n1,5,2\n4,6,4\n")[0]["edges"] == [0, 2, 6]


def test_the_header_names_the_axis(read):
    axis, _ = read(CLEAN.replace("low,high", "m_jj_low [TeV],m_jj_high [TeV]"))
    assert (axis["name"], axis["unit"]) == ("m_jj", "TeV")


def test_error_columns_belong_to_their_own_sample(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("x,data,top,top_err,zz\n1,5,2,0.5,3\n2,6,4,0.25,1\n")
    built = bernhf.build(f"{path}:data", backgrounds={"top": f"2*{path}:top", "zz": f"{path}:zz"})
    top, zz = built["channels"][0]["samples"]
    assert (top["data"], top["modifiers"][1]["data"]) == ([4, 8], [1, 0.5])
    assert [modifier["type"] for modifier in zz["modifiers"]] == ["bernstein"]


@pytest.mark.parametrize(
    ("text", "column"),
    [
        ("91.5\n88\n120\n90.25\n", ""),
        ("Z candidates\n\nmass [GeV]\n91.5\n88\n120\n90.25\n", ""),
        ("mass\n91,5\n88\n120\n90,25\n", "mass"),
        ("type;M;q\nGG;91,5;1\nGT;88;-1\nGG;120;1\nGG;90,25;1\n", "m"),
    ],
)
def test_event_lists(read, text, column):
    assert read(text, column, events=True, range="80:100")[1] == [91.5, 88, 90.25]
    assert read(text, column, events=True, range="80:100", bins=2)[1] == [1, 2]


@pytest.mark.parametrize(
    "text",
    [
        "91,5\n88,1\n",
        "about 91.5\n88\n90\n",
        "m\nn/a\n88\n90\n",
        "m\n88\n#DIV/0!\n90\n",
        "9.1.5\n88\n90\n",
    ],
)
def test_event_lists_lose_nothing_in_silence(read, text):
    with pytest.raises(bernhf.InputError):
        read(text, events=True, range="80:100")


def test_a_long_event_list(read):
    masses = np.random.default_rng(1).uniform(0, 10, 200_000).round(4)
    text = "run,m\n" + "".join(f"7,{mass}\n" for mass in masses)
    counts = read(text, "m", events=True, range="1:9", bins=16)[1]
    assert counts == np.histogram(masses, 16, (1, 9))[0].tolist()


PIECES = [*',;\t "\n#.-e0159', "", "nan", "1e308", "1e-320", "low", "\0", "\u0663", "[", "1,000"]


@settings(max_examples=300)
@given(
    st.sampled_from([text for text in SAME.values() if isinstance(text, str)]),
    st.lists(
        st.tuples(st.integers(0, 200), st.integers(0, 9), st.sampled_from(PIECES)), max_size=4
    ),
    st.booleans(),
)
def test_a_mutated_table_gives_a_result_or_an_input_error(read, text, edits, events):
    for at, length, piece in edits:
        at %= len(text) + 1
        text = text[:at] + piece + text[at + length :]
    try:
        options = {"range": "0:999", "bins": 3} if events else {}
        axis, counts = read(text, "2" if events else "", events, order=0, **options)
    except bernhf.InputError:
        return
    assert len(counts) == len(axis["edges"]) - 1
    assert all(isinstance(count, int) and count >= 0 for count in counts)
