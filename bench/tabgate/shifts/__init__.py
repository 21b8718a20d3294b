"""Shifts: functions from a split to one or more splits, fitted on the training rows."""

from tabgate.shifts import hypotheses, removal, transforms
from tabgate.shifts.registry import NONE, SHIFTS, apply_shift, parse_shift, register_shift, shift_name

__all__ = [
    "NONE",
    "SHIFTS",
    "apply_shift",
    "hypotheses",
    "parse_shift",
    "register_shift",
    "removal",
    "shift_name",
    "transforms",
]
