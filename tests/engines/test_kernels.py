"""The compiled kernel beside PyTorch's attention in float64."""

import platform
import shutil

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from tabgate.engines.local import attention_kernel

needs_gcc = pytest.mark.skipif(not shutil.which(attention_kernel.COMPILER), reason="needs gcc on Linux")


@pytest.fixture
def built_anew():
    attention_kernel.load_library.cache_clear()
    yield
    attention_kernel.load_library.cache_clear()


def assert_exact(tokens, key_heads, groups, width, shared, earlier, spread, seed=0):
    random = torch.Generator().manual_seed(seed)
    slots = shared + earlier + tokens
    query = spread * torch.randn(1, tokens, key_heads * groups, width, generator=random).transpose(1, 2)
    # As in the engine, they are the first of more slots.
    keys, values = torch.randn(2, 1, key_heads, slots + 5, width, generator=random)[:, :, :, :slots]
    visible = torch.rand(tokens, earlier + tokens, generator=random) < torch.rand(tokens, 1, generator=random) ** 3
    visible[:, earlier:] |= torch.eye(tokens, dtype=torch.bool)
    mask = torch.cat([visible.new_ones(tokens, shared), visible], dim=1)
    wide = query.double(), keys.double(), values.double()
    expected = torch.nn.functional.scaled_dot_product_attention(*wide, mask, scale=0.2, enable_gqa=True)
    assert attention_kernel.can_attend(query)
    found = attention_kernel.attend(query, keys, values, visible, 0.2)
    torch.testing.assert_close(found.double(), expected.transpose(1, 2), atol=2e-5 * spread, rtol=0)


@needs_gcc
@settings(max_examples=150, deadline=None)
@given(
    tokens=st.integers(1, 70),
    key_heads=st.integers(1, 3),
    groups=st.sampled_from([1, 2, 3, 7, 64]),
    width=st.sampled_from([4, 20, 64, 256]),
    shared=st.sampled_from([0, 1, 63, 64, 200]),
    earlier=st.sampled_from([0, 3, 150]),
    spread=st.sampled_from([1, 100]),
    seed=st.integers(0, 9),
)
def test_it_equals_plain_attention_under_any_mask(**shape):
    assert_exact(**shape)


@needs_gcc
@pytest.mark.skipif(platform.machine() != "x86_64", reason="names a level of x86")
def test_it_is_as_exact_with_the_narrowest_vectors(monkeypatch, built_anew):
    monkeypatch.setattr(attention_kernel, "FLAGS", [*attention_kernel.FLAGS, "-march=x86-64"])
    assert_exact(tokens=50, key_heads=2, groups=3, width=64, shared=100, earlier=30, spread=1)


@needs_gcc
def test_a_score_that_is_not_a_number_is_not_hidden():
    keys = torch.ones(1, 1, 100, 8)
    keys[0, 0, 70, 0] = torch.nan
    output = attention_kernel.attend(torch.ones(1, 1, 1, 8), keys, torch.ones_like(keys), torch.tensor([[True]]), 1)
    assert output.isnan().all()


@pytest.mark.parametrize("compiler", ["", "false", "true", "no-such-compiler"])
def test_there_is_none_where_it_cannot_be_built(monkeypatch, built_anew, capfd, compiler):
    monkeypatch.setenv("TABGATE_COMPILER", compiler)
    assert not attention_kernel.can_attend(torch.ones(1, 1, 1, 8))
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("query", [torch.ones(1, 1, 1, 6), torch.ones(1, 1, 1, 512), torch.ones(1, 1, 1, 8).double()])
def test_what_it_cannot_take_is_left_to_pytorch(query):
    assert not attention_kernel.can_attend(query)
