"""The forms of a stored envelope as truths, against which a review judges the envelope itself."""

from bernhf.infer.minimization.fitter import Fitter
from bernhf.spec.forms import as_plain_workspace
from bernhf.spec.json_patch import diff
from bernhf.studies.backgrounds.model_variants import Variant

#: A form is a truth if it is within this much of the best, in penalised -2 ln L for each category.
#: The data exclude the others at three sigma.
_PLAUSIBLE = 9.0
#: Each truth costs the bias and coverage studies their toys.
_MOST_TRUTHS = 5


def form_truths(fitter: Fitter) -> list[Variant]:
    """Return the best combination of forms, and the most plausible others, as plain workspaces.

    The k-th form is taken in all categories at once, since their biases then add up.
    """
    best = fitter.model.forms.at(fitter.best_forms())
    ranked = {}
    for k in range(max(len(choice.forms) for choice in best.choices.values())):
        choices = (c for name, c in best.choices.items() if name not in best.held)
        changes = {c.name: list(c.forms)[k] for c in choices if k < len(c.forms)}
        for forms in (best, best.at(changes)):
            if forms.name not in ranked:
                fit = fitter.with_forms(forms.indices, held=True).best
                ranked[forms.name] = (
                    (fit.deviance + forms.penalty, forms) if fit.converged else None
                )
    fitted = sorted(filter(None, ranked.values()), key=lambda pair: pair[0])[:_MOST_TRUTHS]
    workspace, reach = fitter.model.workspace, _PLAUSIBLE * len(best.free)
    return [
        Variant(forms.name, patch=diff(workspace, as_plain_workspace(workspace, forms.indices)))
        for deviance, forms in fitted
        if deviance <= fitted[0][0] + reach
    ]
