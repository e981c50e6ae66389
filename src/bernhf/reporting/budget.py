"""How many toys a report draws by default. It depends on the model alone, never on the clock."""

from typing import NamedTuple

from bernhf.model import Model


class Budget(NamedTuple):
    """The `toys` in each cell of the bias and coverage studies, and the most for one p-value."""

    toys: int
    max_toys: int


#: For models up to each size.
_BUDGETS = {1_000: Budget(2500, 10_000), 5_000: Budget(500, 2000), 20_000: Budget(0, 500)}
_LEAST = Budget(0, 200)


def model_size(model: Model) -> int:
    """Return a measure of one fit's work: yields, events, and the global parameters squared."""
    events = sum(own.x.size for own in model.data.events)
    return len(model.layout.nominal) + 4 * events + model.parameters.n_global**2


def default_budget(model: Model) -> Budget:
    """Return the budget of a model."""
    size = model_size(model)
    return next((budget for most, budget in _BUDGETS.items() if size <= most), _LEAST)
