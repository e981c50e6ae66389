"""Channels of events, and all else in the likelihood that needs formulas as curves."""
