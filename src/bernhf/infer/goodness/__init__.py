"""The goodness of a fit, and its p-value."""
