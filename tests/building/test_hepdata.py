"""HEPData's YAML tables."""

import copy

import pytest
from helpers.hepdata_files import dump
from hypothesis import given, settings
from hypothesis import strategies as st
from ruamel.yaml import YAML

import bernhf

TABLE = YAML(typ="safe").load("""
independent_variables:
- header: {name: m, units: GeV}
  values: [{low: 0, high: 10}, {low: 10, high: 30}]
dependent_variables:
- header: {name: Events}
  qualifiers: [{name: SQRT(S), value: 13000}, {name: process, value: Data}]
  values: [{value: 50}, {value: 2e1}]
- header: {name: Events}
  qualifiers: [{name: process, value: Top}]
  values:
  - {value: 40, errors: [{symerror: 10%, label: stat}, {symerror: 9, label: sys}]}
  - {value: 22.5, errors: [{asymerror: {plus: 3, minus: -1}, label: MC stat}]}
""")


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("hepdata") / "Table 1.yaml"

    def run(table, data="data", top="2", **options):
        path.write_text(table if isinstance(table, str) else dump(table))
        top = {"source": f"{path}:{top}", "errors": "ignore"}
        return bernhf.build(f"{path}:{data}", backgrounds={"top": top}, **options)

    return run


def test_values_edges_and_statistical_errors(read):
    built = read(TABLE)
    (channel,) = built["channels"]
    assert channel["axes"] == [{"name": "m", "unit": "GeV", "edges": [0, 10, 30]}]
    assert built["observations"][0]["data"] == [50, 20]
    assert channel["samples"][0]["data"] == [40, 22.5]
    assert channel["samples"][0]["modifiers"][1]["data"] == [4, 2]


def test_two_variables_in_any_row_order(read):
    rows = [(1, 5, 4), (0, 5, 2), (1, 3, 3), (0, 3, 1)]
    x, y, n = ({"values": [{"value": row[i]} for row in rows]} for i in range(3))
    built = read({"independent_variables": [x, y], "dependent_variables": [n]}, "", "")
    assert [a["edges"] for a in built["channels"][0]["axes"]] == [[-0.5, 0.5, 1.5], [2, 4, 6]]
    assert built["observations"][0]["data"] == [1, 2, 3, 4]


@pytest.mark.parametrize(
    "header",
    [
        {"name": "Events / 10 GeV"},
        {"name": "Events", "units": "1/GeV"},
        {"name": r"$\mathrm{d}N/\mathrm{d}m$"},
        {"name": "SIG", "units": "PB"},
    ],
)
def test_densities_and_cross_sections_are_refused(read, header):
    table = copy.deepcopy(TABLE)
    table["dependent_variables"][0]["header"] = header
    with pytest.raises(bernhf.InputError, match=r"is a (density|cross section)"):
        read(table)
    if header["name"] == "SIG":
        with pytest.raises(bernhf.InputError, match="is a cross section"):
            read(table, per=10)
    else:
        assert read(table, per=10)["observations"][0]["data"] == [50, 40]


NESTED_ALIASES = "a0: &a0 [1, 1]\n" + "".join(
    f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(40)
)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: !!python/name:math.pi", "not valid YAML"),
        ("a: [1\nb: 2", "line 2"),
        ("a: 1\na: 2", "line 2: 'a' is given twice"),
        ("a: 1\n---\nb: 2", "2 YAML documents"),
        ("[" * 500 + "]" * 500, "50 levels"),
        (NESTED_ALIASES, "2,000,000 items"),
        ("a: &a [*a]", "2,000,000 items"),
        (dump(TABLE).replace("value: 50", "value: '-'"), "bin 0:10: the source has no count"),
    ],
)
def test_bad_yaml(read, text, message):
    with pytest.raises(bernhf.InputError, match=message):
        read(text)


def test_the_variable_must_be_clear(read):
    for name, message in [("", "2 dependent variables"), ("events", "more than one")]:
        with pytest.raises(bernhf.InputError, match=message):
            read(TABLE, name)


def slots(node):
    for key, child in node.items() if isinstance(node, dict) else enumerate(node):
        yield node, key
        if isinstance(child, dict | list):
            yield from slots(child)


ODD = [None, "", "-", "5%", [], {}, [{}], [1], {"value": 1}, -1, 0, 1e99, float("nan"), True]


@settings(max_examples=200)
@given(st.lists(st.tuples(st.integers(0, 99), st.sampled_from(ODD)), min_size=1, max_size=2))
@pytest.mark.slow
def test_a_mutated_table_gives_a_result_or_an_input_error(read, edits):
    table = copy.deepcopy(TABLE)
    for at, value in edits:
        places = list(slots(table))
        parent, key = places[at % len(places)]
        parent[key] = copy.deepcopy(value)
    try:
        built = read(table, order=1)
    except bernhf.InputError:
        return
    assert len(built["observations"][0]["data"]) == len(built["channels"][0]["samples"][0]["data"])
