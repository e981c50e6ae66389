"""Moved up one level."""

from bernhf.studies.next_step import Invocation, NextStep, flags, plan_name, stated_settings

__all__ = ["Invocation", "NextStep", "flags", "plan_name", "stated_settings"]
