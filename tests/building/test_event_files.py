"""Events as analysts have them: split branches, leaf lists, nested fields, folders and series."""

import numpy as np
import pytest

import bernhf

RNG = np.random.default_rng(0)
MASS, WEIGHT = RNG.uniform(100, 160, 80), RNG.uniform(1, 2, 80)


def read(events, **keys):
    options = {"range": (-1e4, 1e4), "backgrounds": {"flat": "uniform:yield=10"}, "polynomial": []}
    return bernhf.build({"events": str(events), **keys}, **options)["observations"][0]


@pytest.fixture
def split(shared):
    path = shared / "faults" / "open" / "files" / "split_branches.root"
    with pytest.importorskip("uproot").open(path) as file:
        yield path, file


@pytest.mark.parametrize("name", ["p4/fCoordinates/fCoordinates.fM", "fCoordinates.fM"])
def test_a_member_of_a_split_object(split, name):
    path, file = split
    entry = read(f"{path}:obj/{name}", weights="fCoordinates.fPt")
    assert entry["events"] == file["obj"]["fCoordinates.fM"].array(library="np").tolist()
    assert entry["weights"] == file["obj"]["fCoordinates.fPt"].array(library="np").tolist()


@pytest.mark.parametrize("name", ["ev/m", "ev.m", "m"])
def test_a_leaf_of_a_list(split, name):
    path, file = split
    leaves = file["ll"]["ev"].array(library="np")
    entry = read(f"{path}:ll/{name}", weights="w")
    assert entry["events"] == leaves["m"].tolist()
    assert entry.get("weights", [1] * len(leaves)) == leaves["w"].tolist()


@pytest.mark.parametrize(("name", "part"), [("ll/ev", "ev/m"), ("obj/p4", "fCoordinates.fM")])
def test_a_whole_object_is_refused_with_its_parts(split, name, part):
    with pytest.raises(bernhf.InputError, match=f"has several parts.*{part}"):
        read(f"{split[0]}:{name}")


def test_a_nested_field_of_an_rntuple(tmp_path):
    uproot, awkward = pytest.importorskip("uproot"), pytest.importorskip("awkward")
    with uproot.recreate(tmp_path / "t.root") as file:
        file.mkrntuple("t", awkward.Array({"dimu": awkward.zip({"mass": MASS}), "w": WEIGHT}))
    entry = read(f"{tmp_path}/t.root:t/dimu.mass", weights="w")
    assert (entry["events"], entry["weights"]) == (MASS.tolist(), WEIGHT.tolist())


@pytest.fixture
def table():
    arrow = pytest.importorskip("pyarrow")
    pair = arrow.StructArray.from_arrays([MASS, 2 * MASS], ["mass", "pt"])
    nested = arrow.StructArray.from_arrays([pair], ["dimu"])
    return arrow.table({"reco": nested, "gen.mass": MASS + 1, "weight": WEIGHT})


def test_nested_and_dotted_parquet_fields(tmp_path, table):
    pytest.importorskip("pyarrow.parquet").write_table(table, path := tmp_path / "e.parquet")
    assert read(f"{path}:reco.dimu.mass", weights="none")["events"] == MASS.tolist()
    assert read(f"{path}:gen.mass", weights="weight")["weights"] == WEIGHT.tolist()
    with pytest.raises(bernhf.InputError, match=r"Did you mean 'reco\.dimu\.mass'"):
        read(f"{path}:dimu.mass")


@pytest.mark.parametrize("folder", ["events", "events.parquet"])
def test_a_parquet_folder(tmp_path, table, folder, cli):
    for year, part in ((2017, table[:30]), (2018, table[30:])):
        (inner := tmp_path / folder / f"year={year}").mkdir(parents=True)
        pytest.importorskip("pyarrow.parquet").write_table(part, inner / "part.0.parquet")
    (tmp_path / folder / "_SUCCESS").touch()
    entry = read(source := f"{tmp_path / folder}:reco.dimu.mass", weights="weight")
    assert (entry["events"], entry["weights"]) == (MASS.tolist(), WEIGHT.tolist())
    options = ["--weights", "data=none", "--range", "100:160", "-o", inner / "part.0.parquet"]
    run = cli("build", source, *options)
    assert (run.exit_code, "is an input" in run.stderr) == (2, True)


def test_a_folder_of_other_files_is_refused(tmp_path):
    pytest.importorskip("pyarrow")
    with pytest.raises(bernhf.InputError, match="folder is empty"):
        read(tmp_path)
    (tmp_path / "a.csv").write_text("m\n1\n")
    with pytest.raises(bernhf.InputError, match="must hold Parquet files"):
        read(tmp_path)


@pytest.mark.parametrize(
    ("header", "row", "column"),
    [
        ("0", "{m}", ""),
        ("sep=,\n0", "{m}", ""),
        (",0", "{i},{m}", ""),
        (",m", "{i},{m}", ""),
        ("0,1", "{i},{m}", ":1"),
    ],
)
def test_what_pandas_writes_for_columns_without_names(tmp_path, header, row, column):
    lines = [header, *(row.format(i=i, m=m) for i, m in enumerate(MASS.tolist()))]
    (tmp_path / "s.csv").write_text("\n".join(lines))
    assert read(f"{tmp_path}/s.csv{column}")["events"] == MASS.tolist()


def test_a_first_zero_among_whole_numbers_is_not_guessed_at(tmp_path):
    (path := tmp_path / "s.csv").write_text("\n".join(["0", *map(str, MASS.astype(int))]))
    with pytest.raises(bernhf.InputError, match=r"line 1: this 0 may be an event"):
        read(path)
    path.write_text("0.0\n1.5\n2.5\n")
    assert read(path)["events"] == [0, 1.5, 2.5]
