import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from tabgate.engines.local.prefix_tree import packs

SEQUENCES = st.lists(st.lists(st.sampled_from([0, 1, 256, 70000]), min_size=1, max_size=9), min_size=1, max_size=12)


@settings(max_examples=300)
@given(SEQUENCES, st.integers(1, 8))
def test_each_distinct_prefix_is_run_once_and_sees_exactly_itself(sequences, size):
    slots, prefixes, finished = [], [], {}
    for pack in packs([np.array(sequence, dtype=np.int32) for sequence in sequences], size):
        slots = np.array([*slots[: pack.start], *pack.tokens])
        seen = [[*slots[: pack.shared], *slots[pack.shared :][visible]] for visible in pack.visible]
        assert [len(prefix) - 1 for prefix in seen] == pack.depths.tolist()
        prefixes += map(tuple, seen)
        finished |= {number: seen[end] for number, end in zip(pack.sequences, pack.ends, strict=True)}
        slots = slots[pack.path(-1)]
    expected = {tuple(sequence[: end + 1]) for sequence in sequences for end in range(len(sequence))}
    assert sorted(prefixes) == sorted(expected)
    assert finished == dict(enumerate(sequences))
