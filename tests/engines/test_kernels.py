"""The compiled kernels beside PyTorch in float64."""

import platform
import shutil

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from tabgate.engines.local import attention_kernel, compiled_kernels, cpu_linear

needs_gcc = pytest.mark.skipif(not shutil.which(compiled_kernels.COMPILER), reason="needs gcc on Linux")


@pytest.fixture
def built_anew():
    compiled_kernels.load_library.cache_clear()
    yield
    compiled_kernels.load_library.cache_clear()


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
    monkeypatch.setattr(compiled_kernels, "FLAGS", [*compiled_kernels.FLAGS, "-march=x86-64"])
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


@needs_gcc
@settings(max_examples=100, deadline=None)
@given(
    count=st.integers(0, 40) | st.sampled_from([191, 193, 290]),
    depth=st.sampled_from([1, 20, 768, 769, 1600]),
    panels=st.integers(1, 3),
    has_bias=st.booleans(),
    spread=st.sampled_from([1, 300]),
    threads=st.integers(1, 3),
)
def test_the_linear_kernel_equals_a_plain_product(**shape):
    assert_plain_product(**shape)


@needs_gcc
@pytest.mark.skipif(torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"), reason="needs AVX2")
def test_a_cpu_with_avx2_alone_gets_the_linear_kernel(monkeypatch, built_anew):
    monkeypatch.setattr(compiled_kernels, "FLAGS", [*compiled_kernels.FLAGS, "-mno-avx512f"])
    assert cpu_linear.can_compile(torch.ones(64, 1))
    assert_plain_product(count=197, depth=800, panels=2, has_bias=True, spread=1, threads=2)


def assert_plain_product(count, depth, panels, has_bias, spread, threads):
    random = torch.Generator().manual_seed(count)
    weight = torch.randn(64 * panels, depth, generator=random) / depth**0.5
    if not cpu_linear.can_compile(weight):
        pytest.skip("needs AVX2")
    bias = torch.randn(len(weight), generator=random) if has_bias else None
    rows = spread * torch.randn(1, depth, count, generator=random).mT
    factor = torch.randn(1, count, len(weight), generator=random)
    plain = rows.double() @ weight.double().T + (bias if has_bias else 0)
    layer = cpu_linear.CompiledLinear(weight, bias)
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
        found = torch.stack([layer(rows), layer(rows, "swish"), layer.times(rows, factor)])
    expected = torch.stack([plain, torch.nn.functional.silu(plain), plain * factor])
    torch.testing.assert_close(found.double(), expected, atol=3e-5 * spread, rtol=0)
