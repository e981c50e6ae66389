"""Studies that compare models: the choice of order, and what a review asks about it."""
