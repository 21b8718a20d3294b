"""The `.npz` file of a golden's rows. Format 2 adds two ways to keep it small, and a file of format 1 uses neither.

An array that equals an earlier one is stored as that one's name, under `copies`. Sorted ids are stored as their
differences, with all their first bytes together, then all their second bytes, and so on, which compresses well.
"""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tabgate.core.hashing import digest
from tabgate.core.storage import npz_bytes, unpack_arrays
from tabgate.gate.goldens.golden import Arrays
from tabgate.results.result import ROW_ID

COPIES = "copies"
# A smaller array takes less room than the note that it is a copy.
SMALLEST_COPY = 1000


def pack_rows(arrays: Arrays, about: Mapping[str, Any]) -> bytes:
    first_names: dict[object, str] = {}
    stored, copies = {}, {}
    for name, array in sorted(arrays.items()):
        first = first_names.setdefault((array.dtype.str, array.shape, digest(array.tobytes())), name)
        if first != name and array.nbytes >= SMALLEST_COPY:
            copies[name] = first
        else:
            stored[name] = _differences(array) if name.endswith(ROW_ID) else array
    return npz_bytes({**stored, **about, COPIES: np.bytes_(json.dumps(copies))})


def unpack_rows(data: bytes) -> Arrays:
    arrays = {name: _sums(array) if name.endswith(ROW_ID) else array for name, array in unpack_arrays(data).items()}
    copies = json.loads(arrays.pop(COPIES).tobytes()) if COPIES in arrays else {}
    return arrays | {name: arrays[first] for name, first in copies.items()}


def _differences(ids: NDArray[np.uint64]) -> NDArray[np.uint8]:
    differences = np.diff(ids, prepend=np.uint64(0)).astype("<u8")
    return np.ascontiguousarray(differences.view(np.uint8).reshape(-1, 8).T)


def _sums(differences: NDArray[np.uint8]) -> NDArray[np.uint64]:
    return np.ascontiguousarray(differences.T).view("<u8").ravel().cumsum(dtype=np.uint64)
