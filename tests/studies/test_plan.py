"""The typed plan, the runner, and what every study's function and result can do."""

import pickle
from dataclasses import FrozenInstanceError

import pytest

import bernhf
from bernhf.infer.options import Settings
from bernhf.spec import read_json, schema_path
from bernhf.studies.plan import STUDIES, Plan, read_plan
from bernhf.studies.reviewing.context import StudyContext
from bernhf.studies.runner import Inapplicable, Outcome, run_step


@pytest.fixture
def workspace(examples):
    return bernhf.load(examples / "peak_search.json")


def stated_defaults(schema):
    return {
        key: stated_defaults(rule) if "properties" in rule else rule["default"]
        for key, rule in schema["properties"].items()
    }


def test_the_schema_states_the_plans_keys_and_defaults():
    assert stated_defaults(read_json(schema_path("review_plan"))) == Plan().to_dict()


def test_resolving_returns_a_new_plan(workspace):
    given = {"reviewed": 2, "signals": "nominal", "bias": {"truths": [5]}}
    context = StudyContext(workspace, read_plan(given), Settings())
    resolved = context.resolved_plan(STUDIES)
    assert [model["name"] for model in resolved.spurious.models][-2:] == ["order 1", "order 2"]
    assert [model["name"] for model in resolved.bias.models] == ["order 2"]
    assert context.plan == read_plan(given)
    assert read_plan(resolved).to_dict() == resolved.to_dict()
    with pytest.raises(FrozenInstanceError):
        resolved.bias.max_pull = 1


def test_a_step_has_a_result_or_is_skipped_or_fails():
    def raising(error):
        def step():
            raise error

        return step

    assert run_step(lambda: 3) == Outcome(result=3)
    assert run_step(raising(Inapplicable("no POI")), Inapplicable) == Outcome(skipped="no POI")
    assert run_step(raising(bernhf.ResultError("no minimum"))) == Outcome(failed="no minimum")
    with pytest.raises(bernhf.InputError, match="bad option"):
        run_step(raising(bernhf.InputError("bad option")), Inapplicable)


def test_a_review_and_a_report_survive_pickling(workspace):
    review = bernhf.review(workspace, {"signals": "nominal"}, toys=5)
    assert list(review.studies) == ["selection", *STUDIES]
    for result in (review, bernhf.report(workspace, skip="review", toys=0)):
        assert pickle.loads(pickle.dumps(result)).to_dict() == result.to_dict()


def test_the_envelope_gives_an_interval_for_each_member_of_a_set(examples):
    workspace = bernhf.load(examples / "multi_channel.json")
    single = bernhf.interval(workspace, "multijet_yield", toys=0).parameters
    found = bernhf.interval(workspace, "multijet_yield", envelope=True, toys=0).parameters
    assert list(found) == list(single)
    for name, one in found.items():
        assert one.lower < one.value < one.upper
        assert one.lower < single[name].upper
        assert one.upper > single[name].lower
