"""Drawing toys, and the rule that says when they replace the formulae."""
