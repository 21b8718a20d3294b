"""Matches the rows of two results by their ids, so that a test set can change between them.

Where the table declares an `id`, a golden keeps its rows by a hash of that id. The gate then judges the rows that the
golden shares with today's test set, and reports the others:

- A new row has no golden answer yet. `--bench-update` records all of today's rows, once the shared ones pass.
- A row whose features have changed is left out, since the golden answered another question.
- A corrected label counts for both sides, and so do today's weights, costs and groups.

The case is `stale`, and so `cannot tell`, if the shared rows are under half of the golden's or of today's. Set that
share as `gate.min_overlap`. It is also stale if over a third of a class has new labels, or over half of a regression's
rows. That points to ids which now stand for other rows, and any model would beat a golden that is paired with those.

A model may be broken on just the rows that are left out. So the case is stale, too, if a metric is clearly worse on all
rows than on the shared ones, by more than its margin, unless the model has the golden's fingerprint.

A golden from before the table had an `id` is paired by position, for as long as its test rows stay the same. The next
`--bench-update` gives it the ids.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tabgate.core.formatting import join_words, pluralize
from tabgate.data.row_ids import Hashes, rehash
from tabgate.results.result import CELLS_CHECK, LABEL_CHECK, ROW_ID, Result
from tabgate.stats.sample import count_rows

Arrays = Mapping[str, NDArray[Any]]

# A golden keeps 48 bits of each id's hash. The other 16 key the checksum of its label.
KEPT_BITS = np.uint64(2**64 - 2**16)
MOST_RELABELLED_OF_A_CLASS, MOST_RELABELLED_OF_A_REGRESSION = 1 / 3, 1 / 2
# So few corrections are never suspect, however small their class is.
FEW_CORRECTIONS = 5


@dataclass(frozen=True, eq=False)
class RowOverlap:
    """How a result's test rows relate to a reference's. The counts are of rows.

    Attributes:
        places: For each of the result's entries, the reference's entry that it is paired with, or -1.
        changed: Rows that both have, with different features.
        corrected: Shared rows whose label has changed. `is_relabelled` says that they are too many to trust the ids.
    """

    places: NDArray[np.int64]
    shared: int
    added: int
    removed: int
    changed: int
    corrected: int
    is_relabelled: bool

    @property
    def share(self) -> float:
        """The shared rows, as a share of the larger of the two test sets."""
        return self.shared / (self.shared + self.changed + max(self.added, self.removed))

    @property
    def is_unchanged(self) -> bool:
        return not (self.added or self.removed or self.changed or self.corrected)

    def __str__(self) -> str:
        counts = {"added": self.added, "removed": self.removed, "with changed features": self.changed}
        left_out = [f"{count:,} {what}" for what, count in counts.items() if count]
        parts = [pluralize(self.shared, "shared row")]
        if left_out:
            parts.append(f"leaving out {join_words(left_out)}")
        if self.corrected:
            parts.append(f"with {pluralize(self.corrected, 'corrected label')} on both sides")
        return ", ".join(parts)


def match_rows(result: Result, reference: Arrays) -> RowOverlap | None:
    """Match the rows by id. Return None unless both sides have ids."""
    own = result.predictions.extras
    if ROW_ID not in own or ROW_ID not in reference:
        return None
    if np.array_equal(own[ROW_ID], reference[ROW_ID]):
        found = np.arange(len(result.rows))
    else:
        found = pd.Index(_entry_keys(reference[ROW_ID])).get_indexer(pd.Index(_entry_keys(own[ROW_ID])))
    in_both = found >= 0
    if CELLS_CHECK in own and CELLS_CHECK in reference:
        shared = in_both & (own[CELLS_CHECK] == reference[CELLS_CHECK][found])
    else:
        shared = in_both & (CELLS_CHECK not in own and CELLS_CHECK not in reference)
    corrected = shared & (own[LABEL_CHECK] != reference[LABEL_CHECK][found])

    gone = np.ones(len(reference[ROW_ID]), dtype=bool)
    gone[found[in_both]] = False
    return RowOverlap(
        places=np.where(shared, found, -1),
        shared=count_rows(result.rows[shared]),
        added=count_rows(result.rows[~in_both]),
        removed=len(np.unique(reference[ROW_ID][gone])),
        changed=count_rows(result.rows[in_both]) - count_rows(result.rows[shared]),
        corrected=count_rows(result.rows[corrected]),
        is_relabelled=_is_relabelled(result.task, result.labels[shared], corrected[shared]),
    )


def _entry_keys(ids: Hashes) -> Hashes:
    """Return a distinct key for each entry. The versions of one row that a shift makes are numbered in their order."""
    order = np.argsort(ids, kind="stable")
    kept = ids[order] & KEPT_BITS
    turn = np.arange(len(kept)) - np.searchsorted(kept, kept)
    keys = np.empty_like(kept)
    keys[order] = rehash(kept, turn.astype(np.uint64))
    return keys


def _is_relabelled(task: str, labels: NDArray[Any], corrected: NDArray[np.bool_]) -> bool:
    is_regression = task == "regression"
    classes = np.zeros(len(labels), dtype=int) if is_regression else labels
    most = MOST_RELABELLED_OF_A_REGRESSION if is_regression else MOST_RELABELLED_OF_A_CLASS
    return bool((np.bincount(classes, corrected) > np.maximum(most * np.bincount(classes), FEW_CORRECTIONS)).any())
