"""Tables, splits and shifts, for a study that changes the rows of a case."""

from tabgate.data.loading import feature_names
from tabgate.data.sources.catalog import DATASETS, find_dataset
from tabgate.data.sources.user_tables import SUFFIXES, register_paths
from tabgate.data.splits.train_test import CV_SPLIT, OWN_SPLIT, default_fold, take_rows
from tabgate.data.table import Description, Table, array_digest, frame_digest
from tabgate.shifts.encoding import SHIFT_DECIMALS, as_numbers, transform_all_rows
from tabgate.shifts.registry import NO_SHIFT, apply_shift, parse_shift

__all__ = [
    "CV_SPLIT",
    "DATASETS",
    "NO_SHIFT",
    "OWN_SPLIT",
    "SHIFT_DECIMALS",
    "SUFFIXES",
    "Description",
    "Table",
    "apply_shift",
    "array_digest",
    "as_numbers",
    "default_fold",
    "feature_names",
    "find_dataset",
    "frame_digest",
    "parse_shift",
    "register_paths",
    "take_rows",
    "transform_all_rows",
]
