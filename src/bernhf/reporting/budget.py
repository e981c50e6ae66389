"""How many toys a report draws by default. It depends on the model alone, never on the clock."""

from bernhf.model import Model

#: Each budget, with the size of the largest model that gets it.
_BUDGETS = {10_000: 2_000, 1_000: 20_000, 300: 100_000}
_LEAST = 100


def model_size(model: Model) -> int:
    """Return a measure of one fit's work: yields, 4 per event, and squared global parameters."""
    events = sum(own.x.size for own in model.data.events)
    return len(model.layout.nominal) + 4 * events + model.parameters.n_global**2


def default_budget(model: Model) -> int:
    """Return the most toys that one test or study may draw."""
    size = model_size(model)
    return next((toys for toys, most in _BUDGETS.items() if size <= most), _LEAST)
