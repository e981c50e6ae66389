"""What every public function and result promises: signature, docstring, example and pickling."""

import doctest
import inspect
import pickle
import pydoc
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import bernhf
from bernhf.options import RANGES

ROOT = Path(__file__).parent.parent
FUNCTIONS = {
    f"{prefix}{name}": member
    for prefix, namespace in (("", bernhf), ("plot.", bernhf.plot))
    for name in namespace.__all__
    if inspect.isfunction(member := getattr(namespace, name))
}
each_function = pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)


@each_function
def test_every_parameter_is_spelt_out_typed_and_explained(function):
    parameters = inspect.signature(function).parameters.values()
    text = inspect.getdoc(function)
    heads = re.findall(r"^\*?(\w+(?:, \w+)*)(?: :.*)?\n    \S", text, flags=re.MULTILINE)
    explained = {name for head in heads for name in head.split(", ")}
    assert [p.name for p in parameters if p.kind is p.VAR_KEYWORD] == []
    assert [p.name for p in parameters if p.annotation is p.empty] == []
    assert [p.name for p in parameters if p.name not in explained] == []
    assert "\nReturns\n" in text or inspect.signature(function).return_annotation is None


@each_function
def test_a_misspelt_keyword_names_the_nearest(function):
    keyword = max(inspect.signature(function).parameters, key=len)
    with pytest.raises(bernhf.InputError, match=f"'{keyword}x'. Did you mean '{keyword}'"):
        function(**{f"{keyword}x": 1})


@each_function
def test_an_option_has_one_range_in_every_function(function):
    for name in inspect.signature(function).parameters.keys() & RANGES.keys():
        with pytest.raises(bernhf.InputError, match=f"^{name}: is nan"):
            function(**{name: float("nan")})


@each_function
def test_help_shows_a_signature_without_types(function):
    signature = pydoc.plain(pydoc.render_doc(function)).split("\n", 2)[2].split(")\n")[0]
    assert "collections.abc" not in signature
    assert all(name in signature for name in inspect.signature(function).parameters)


def test_a_whole_number_may_be_written_as_a_float(examples):
    workspace = bernhf.load(examples / "note_example.json")
    assert bernhf.toys(workspace, 2e1).to_dict() == bernhf.toys(workspace, 20).to_dict()


def test_arguments_that_mean_the_same_have_one_name():
    rivals = {"level", "levels", "confidence", "n_toys", "n", "n_jobs", "random_state", "fix"}
    for name, function in FUNCTIONS.items():
        parameters = inspect.signature(function).parameters
        assert not rivals & parameters.keys(), name
        first = next(iter(parameters.values()))
        takes_a_model = bernhf.Model in getattr(first.annotation, "__args__", ())
        edits_it = name in ("grid", "search")  # they patch a model's workspace at each point
        assert name.startswith("plot.") or edits_it or (first.name == "model") == takes_a_model, (
            name
        )


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """Work in an empty folder that has the example workspaces."""
    shutil.copytree(ROOT / "workspaces", tmp_path / "workspaces")
    monkeypatch.chdir(tmp_path)


@each_function
def test_the_example_runs(function, scratch):
    text, names = inspect.getdoc(function), {"bernhf": bernhf}
    example = doctest.DocTestParser().get_doctest(text, names, function.__name__, None, None)
    assert example.examples
    assert doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(example).failed == 0


@each_function
def test_the_class_of_the_result_is_exported(function):
    returned = inspect.signature(function).return_annotation
    if inspect.isclass(returned) and returned.__module__.startswith("bernhf"):
        assert getattr(bernhf, returned.__name__) is returned


def signal_points(w):
    patch = [{"op": "add", "path": "/measurements/0/config/parameters", "value": []}]
    return bernhf.PatchSet.create(w, {"one": ([1], patch)}, ["mass"])


PLAN = {"toys": 20, "selection": {"max_order": 2, "margin": 0}}
FEW = {"max_order": 2, "margin": 0}
RESULTS = {
    "AbsorptionResult": lambda w: bernhf.absorption(w, **FEW),
    "BiasResult": lambda w: bernhf.bias(w, toys=20, **FEW),
    "Bundle": lambda w: bernhf.publish(w, "bundle", toys=0, **FEW),
    "CLsResult": lambda w: bernhf.cls(w, toys=50),
    "Compilation": bernhf.compile_workspace,
    "ContourResult": lambda w: bernhf.contour(w, "mu", "shape[0]", points=4),
    "CoverageResult": lambda w: bernhf.coverage(w, toys=20, **FEW),
    "CramerRaoResult": bernhf.cramer_rao,
    "DigestCheck": lambda w: signal_points(w).check(w),
    "EnvelopeResult": lambda w: bernhf.envelope(w, points=5, **FEW),
    "Export": bernhf.compile,
    "FitResult": lambda w: bernhf.fit(w, toys=20),
    "SearchResult": lambda w: bernhf.search(w, "mean=120,130", toys=100),
    "GridResult": lambda w: bernhf.grid(w, signal_points(w)),
    "Inspection": bernhf.inspect,
    "IntervalResult": bernhf.interval,
    "LimitResult": bernhf.limit,
    "PatchSetSummary": lambda w: signal_points(w).summary(),
    "MeasurementResult": lambda w: bernhf.interval(w, breakdown=True, per_channel=True),
    "RankingResult": bernhf.ranking,
    "Report": lambda w: bernhf.report(w, toys=0, **FEW),
    "ReviewResult": lambda w: bernhf.review(w, PLAN),
    "ScanResult": lambda w: bernhf.scan(w, points=3),
    "SelectionResult": lambda w: bernhf.select_order(w, **FEW),
    "SignificanceResult": bernhf.significance,
    "SpuriousResult": lambda w: bernhf.spurious(w, **FEW),
    "ToysResult": lambda w: bernhf.toys(w, 20),
    "Validation": bernhf.validate,
    "Verification": lambda w: RESULTS["Bundle"](w) and bernhf.verify("bundle"),
    "YieldsResult": bernhf.yields,
}


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=pytest.mark.slow) if name == "ReviewResult" else name
        for name in bernhf.__all__
        if inspect.isclass(kind := getattr(bernhf, name)) and bernhf.Result in kind.__mro__[1:]
    ],
)
def test_a_result_pickles_after_it_was_looked_at(name, scratch):
    result = RESULTS[name](bernhf.load("workspaces/peak_search.json"))
    assert type(result) is getattr(bernhf, name)
    shown, document = repr(result), result.to_dict()
    copy = pickle.loads(pickle.dumps(result))
    assert (repr(copy), copy.to_dict()) == (shown, document)


SCRIPT = """
import bernhf

w = bernhf.load("workspace.json")
result: bernhf.FitResult = bernhf.fit(w, fixed={"mu": 0})
reveal_type(bernhf.fit(w).twice_nll)
reveal_type(bernhf.limit(w, cl=0.9).expected)
bernhf.plot.save(result, "fit.pdf")
bernhf.fit(w, restart=3)
bernhf.fitt(w)
"""


@pytest.mark.slow
def test_a_type_checker_sees_through_the_lazy_namespace(tmp_path, monkeypatch):
    pytest.importorskip("mypy")
    (tmp_path / "script.py").write_text(SCRIPT)
    monkeypatch.setenv("MYPYPATH", str(ROOT / "src"))
    # Like an installed package, ours is read but not itself judged.
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", "script.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    scalar, band, keyword, name = re.findall(r"script.py:\d+: (error.*|note: Rev.*)", done.stdout)
    assert re.search(r'"(builtins.)?float"', scalar)
    assert re.search(r'"(builtins.)?list\[(builtins.)?float \| None\]"', band)
    assert 'Unexpected keyword argument "restart"' in keyword
    assert 'no attribute "fitt"' in name
