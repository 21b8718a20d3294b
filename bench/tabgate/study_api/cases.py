"""Axes, cases and stored results."""

from tabgate.results.case_definition import AXES, ID_AXES, parse_axis_values, reads_text
from tabgate.results.reader import ResultReader
from tabgate.results.statuses import OUTDATED
from tabgate.results.store import ResultStore
from tabgate.running.axes import MAIN_STUDY, PROFILES, choice_parser, whole_number_parser
from tabgate.running.preparation import split_with_examples, train_test_rows
from tabgate.stats.metric import Estimate
from tabgate.stats.sample import BOOTSTRAP_RESAMPLES, Z_95, Floats

__all__ = [
    "AXES",
    "BOOTSTRAP_RESAMPLES",
    "ID_AXES",
    "MAIN_STUDY",
    "OUTDATED",
    "PROFILES",
    "Z_95",
    "Estimate",
    "Floats",
    "ResultReader",
    "ResultStore",
    "choice_parser",
    "parse_axis_values",
    "reads_text",
    "split_with_examples",
    "train_test_rows",
    "whole_number_parser",
]
