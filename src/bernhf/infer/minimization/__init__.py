"""The lowest minimum of a likelihood, and the datasets that it is fitted to."""
