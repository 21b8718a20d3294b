"""Shifts: functions from a split to one or more splits, fitted on the training rows. The studies bring their own."""

from tabgate.shifts import encoding

__all__ = ["encoding"]
