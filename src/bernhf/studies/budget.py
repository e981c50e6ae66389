"""How many toys a model gets by default: fewer if it is large, but never none.

The numbers depend on the model alone, never on the clock.
"""

from typing import NamedTuple

from bernhf.errors import Problem
from bernhf.model import Model
from bernhf.spec.size_limits import MAX_REVIEWED_CELLS
from bernhf.studies.plan import TOY_STUDIES, Plan, SelectionPlan
from bernhf.studies.runner import Inapplicable


class Budget(NamedTuple):
    """The `toys` in each cell of the bias and coverage studies, and the most for one p-value."""

    toys: int
    max_toys: int

    def applied(self, plan: Plan) -> Plan:
        """Return a plan with this budget wherever it has its default toys."""
        for study in TOY_STUDIES:
            if plan.cell_toys(study) == Plan.toys:
                plan = plan.with_section(study, toys=self.toys)
        if plan.selection.max_toys == SelectionPlan.max_toys:
            plan = plan.with_section("selection", max_toys=self.max_toys)
        return plan


#: For models up to each size.
_BUDGETS = {
    1_000: Budget(Plan.toys, SelectionPlan.max_toys),
    5_000: Budget(500, 2000),
    20_000: Budget(100, 500),
}
_LEAST = Budget(25, 200)


def model_size(model: Model) -> int:
    """Return a measure of one fit's work: yields, events, and second derivatives."""
    events = sum(channel.x.size for channel in model.data.events)
    return model.layout.n_cells + 4 * events + model.hessian_size


def require_reviewable(model: Model) -> None:
    """Refuse a model that is too large to be kept in memory at dozens of orders and families."""
    if (cells := model.layout.n_cells) > MAX_REVIEWED_CELLS:
        cause = (
            f"there are {cells:,} bins summed over samples, over the limit of "
            f"{MAX_REVIEWED_CELLS:,} for the review's studies and the envelope"
        )
        raise Inapplicable(Problem("channels", cause, "Merge bins."))


def is_small(model: Model) -> bool:
    """Say whether a model gets all the toys that each study would draw by itself."""
    return model_size(model) <= min(_BUDGETS)


def default_budget(model: Model) -> Budget:
    """Return the budget of a model."""
    size = model_size(model)
    return next((budget for most, budget in _BUDGETS.items() if size <= most), _LEAST)
