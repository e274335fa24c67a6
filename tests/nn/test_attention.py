"""The fused kernel against the plain form, and the plain form against the definition."""

import math
import os
import subprocess
import sys
import threading

import pytest
import torch
from torch.testing import assert_close

from gmtctr.nn.attention import (
    attention_weights,
    field_attention,
    flex_attention,
    masked_attention,
    plain_attention,
)
from gmtctr.nn.kernels import threads

both_forms = pytest.mark.parametrize("attend", [masked_attention, plain_attention])


def make(lengths, heads=4, width=8, masks=2, links=True, spare=0):
    """Arguments with weighted, asymmetric masks, and rubbish wherever a row has no node."""
    torch.manual_seed(0)
    rows, padded = len(lengths), max(lengths, default=0) + spare
    real = torch.arange(padded) < torch.tensor(lengths)[:, None]
    padding = ~(real[:, :, None] & real[:, None, :])
    case = {
        "qkv": torch.randn(sum(lengths), 3, heads, width),
        "offsets": torch.tensor([0, *lengths]).cumsum(0),
        "scale": width**-0.5,
    }
    if masks:
        weights = torch.randn(rows, masks, padded, padded)
        weights *= torch.rand_like(weights) < 0.6
        case["masks"] = weights.masked_fill(padding[:, None], math.nan)
    if links:
        case["links"] = torch.randint(16, padding.shape).masked_fill(padding, 255).byte()
        case["bias"] = torch.randn(heads, 16)
    return case


def run(attend, case, dtype=torch.float32):
    """The output, and the gradients of a fixed random projection of it."""
    trained = {
        name: case[name].detach().to(dtype).requires_grad_()
        for name in ("qkv", "bias")
        if name in case
    }
    mixed = attend(**case | trained)
    d_mixed = torch.randn(mixed.shape, generator=torch.Generator().manual_seed(1)).to(dtype)
    return [mixed.detach(), *torch.autograd.grad(mixed, list(trained.values()), d_mixed)]


def assert_kernel_is_right(case, tolerance=2e-5):
    expected = run(plain_attention, case, torch.float64)
    for ours, theirs in zip(run(masked_attention, case), expected, strict=True):
        assert_close(ours.double(), theirs, atol=tolerance, rtol=tolerance)


def by_definition(qkv, offsets, scale, masks=None, links=None, bias=None):
    heads = qkv.shape[2]
    mixed = torch.zeros_like(qkv[:, 0])
    for row in range(len(offsets) - 1):
        q, k, v = qkv[offsets[row] : offsets[row + 1]].unbind(1)
        for h in range(heads):
            for i in range(len(q)):
                terms = {}
                for j in range(len(q)):
                    m = 1 if masks is None else masks[row, h // (heads // masks.shape[1]), i, j]
                    added = 0 if links is None else bias[h, int(links[row, i, j])]
                    if m != 0:
                        terms[j] = (float(m) * scale * q[i, h].dot(k[j, h]) + added).exp()
                for j, term in terms.items():
                    mixed[offsets[row] + i, h] += term / sum(terms.values()) * v[j, h]
    return mixed.flatten(1)


@pytest.fixture
def restore_threads():
    before = torch.get_num_threads()
    yield
    torch.set_num_threads(before)


@pytest.mark.parametrize("lengths", [[4, 1, 3], [3, 3]])
@pytest.mark.parametrize("masks", [0, 1, 2, 4])
@pytest.mark.parametrize("links", [False, True])
def test_plain_form_follows_the_definition(lengths, masks, links):
    case = make(lengths, width=3, masks=masks, links=links)
    assert_close(run(plain_attention, case, torch.float64), run(by_definition, case, torch.float64))


@pytest.mark.parametrize("masks", [0, 1, 2, 4])
@pytest.mark.parametrize("links", [False, True])
def test_kernel_matches_plain_form(masks, links):
    assert_kernel_is_right(make([40, 25, 33, 1, 32], masks=masks, links=links, spare=3))


@pytest.mark.parametrize("width", [1, 2, 3, 4, 5, 6, 7, 8, 9, 16, 25, 32, 70])
def test_odd_sizes(width):
    assert_kernel_is_right(make([17, *range(1, 11)], heads=3, width=width, masks=3))


def test_long_rows():
    assert_kernel_is_right(make([301, 2, 130], heads=2, width=25), tolerance=1e-4)


@both_forms
def test_one_node_gives_its_own_value(attend):
    case = make([1], masks=0)
    assert_close(attend(**case), case["qkv"][:, 2].flatten(1))


@both_forms
def test_no_rows(attend):
    assert run(attend, make([]))[0].shape == (0, 32)


@pytest.mark.parametrize("size", [30.0, 1e4, 1e15])
def test_extreme_scores(size):
    case = make([13, 20])
    case["qkv"][:, :2] *= size
    mixed, *gradients = run(masked_attention, case)
    assert_close(mixed, run(plain_attention, case, torch.float64)[0].float(), atol=1e-3, rtol=0)
    assert all(gradient.isfinite().all() for gradient in gradients)


@both_forms
def test_very_low_scores_still_beat_an_excluded_key(attend):
    qkv = torch.tensor([[1e15, -1e15, 1.0], [1e15, 1.0, 5.0]]).view(2, 3, 1, 1)
    masks = torch.tensor([[[[1.0, 0.0], [1.0, 0.0]]]])
    assert attend(qkv, torch.tensor([0, 2]), masks, scale=1.0).tolist() == [[1.0], [1.0]]


def test_exponential_is_accurate_over_its_range():
    # With keys 0 and 1 and values 0 and 1, the output is the sigmoid of the query.
    queries = torch.linspace(-55, 20, 2000)
    pair = torch.tensor([0.0, 1.0]).expand(2000, 2)
    qkv = torch.stack([queries[:, None].expand(-1, 2), pair, pair], dim=2)[..., None, None]
    assert_close(field_attention(qkv, scale=1.0)[:, 0, 0], queries.sigmoid(), rtol=5e-6, atol=0)


@both_forms
def test_a_zero_score_is_not_an_exclusion(attend):
    case = make([9], masks=1, links=False)
    case["qkv"][:, 0] = 0
    case["masks"][:] = 1e-30
    assert_close(attend(**case), case["qkv"][:, 2].mean(0).flatten().expand(9, -1))


@both_forms
def test_excluded_key_has_no_effect_at_all(attend):
    case = make([11])
    case["masks"][..., 4] = 0
    before, d_qkv, _ = run(attend, case)
    case["qkv"][4, 1:] = 1e30
    assert torch.equal(attend(**case), before)
    assert not d_qkv[4, 1:].any()


@both_forms
def test_query_without_keys_gives_zeros(attend):
    case = make([11, 5])
    case["masks"][0, :, 2] = 0
    case["masks"][1] = 0
    mixed, d_qkv, d_bias = run(attend, case)
    assert not any(part.any() for part in (mixed[2], mixed[11:], d_qkv[2, 0], d_qkv[11:]))
    assert d_qkv.isfinite().all()
    assert d_bias.isfinite().all()


@both_forms
def test_nan_shows_in_its_own_row_only(attend):
    case = make([5, 11, 3], width=5, masks=0)
    case["qkv"][5, 1] = math.nan
    assert attend(**case).isnan().all(dim=1).tolist() == [False] * 5 + [True] * 11 + [False] * 3


def test_a_row_does_not_depend_on_its_batch():
    case = make([30, 7, 19])
    alone = case | {
        "qkv": case["qkv"][30:37],
        "offsets": torch.tensor([0, 7]),
        "masks": case["masks"][1:2, :, :7, :7],
        "links": case["links"][1:2, :7, :7],
    }
    assert torch.equal(masked_attention(**alone), masked_attention(**case)[30:37])


def test_non_contiguous_input():
    case = make([12, 9])
    strided = {
        name: torch.stack([value, value], dim=-1)[..., 0]
        for name, value in case.items()
        if name != "scale"
    }
    assert_close(run(masked_attention, case | strided), run(masked_attention, case), atol=0, rtol=0)


def test_broadcast_gradient_and_none_to_masks():
    case = make([12, 9])
    inputs = [case["qkv"].requires_grad_(), case["masks"].requires_grad_()]
    ours, theirs = (
        torch.autograd.grad(attend(**case).sum(), inputs, allow_unused=True)
        for attend in (masked_attention, plain_attention)
    )
    assert_close(ours, theirs)
    assert ours[1] is None


@pytest.mark.usefixtures("restore_threads")
@pytest.mark.parametrize("openmp", [True, False])
def test_threads_do_not_change_a_bit(monkeypatch, openmp):
    monkeypatch.setattr(threads, "_SHARE_COST", 1)
    if not openmp:
        monkeypatch.setattr(threads, "_openmp_parallel", lambda: None)
    case = make(list(range(10, 41)))
    results = []
    for count in (1, 2, 3):
        torch.set_num_threads(count)
        results.append(run(masked_attention, case))
    assert_close(results[1:], [results[0]] * 2, atol=0, rtol=0)


@pytest.mark.usefixtures("restore_threads")
@pytest.mark.parametrize("openmp", [True, False])
def test_an_error_on_another_thread_is_raised(monkeypatch, openmp):
    if not openmp:
        monkeypatch.setattr(threads, "_openmp_parallel", lambda: None)
    caller = threading.get_ident()

    def work():
        if threading.get_ident() != caller:
            raise MemoryError

    torch.set_num_threads(2)
    with pytest.raises(MemoryError):
        threads.on_all_threads(work, 2)


def test_weights_explain_the_output():
    case = make([6, 3], masks=4, spare=1)
    weights = attention_weights(**case)
    assert weights.shape == (2, 4, 7, 7)
    assert not weights[case["masks"].nan_to_num() == 0].any()
    mixed = torch.einsum("hij,jhd->ihd", weights[1, :, :3, :3], case["qkv"][6:, 2])
    assert_close(mixed.flatten(1), masked_attention(**case)[6:])


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_field_attention_is_ordinary_attention(dtype):
    qkv = make([36] * 3, heads=2, width=32)["qkv"].unflatten(0, (3, 36)).to(dtype)
    expected = torch.nn.functional.scaled_dot_product_attention(
        *qkv.permute(2, 0, 3, 1, 4), scale=0.2
    )
    assert_close(field_attention(qkv, scale=0.2), expected.transpose(1, 2).flatten(2))


@both_forms
@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("qkv", torch.zeros(8, 2, 4, 8)),
        ("offsets", torch.tensor([0, 5, 9])),
        ("offsets", torch.tensor([1, 5, 8])),
        ("offsets", torch.tensor([0, 9, 8])),
        ("offsets", torch.tensor([0, 5, 8], dtype=torch.int32)),
        ("masks", torch.ones(2, 3, 5, 5)),
        ("masks", torch.ones(2, 2, 4, 4)),
        ("masks", torch.ones(1, 2, 5, 5)),
        ("links", torch.zeros(2, 6, 6, dtype=torch.uint8)),
        ("links", torch.zeros(2, 5, 5)),
        ("links", None),
        ("bias", torch.zeros(4, 8)),
    ],
)
def test_arguments_that_do_not_fit_are_refused(attend, name, value):
    with pytest.raises(ValueError, match=name):
        attend(**make([5, 3]) | {name: value})


@pytest.mark.parametrize("kind", [16, 255])
def test_unknown_kind_of_link_is_refused(kind):
    case = make([5, 3])
    case["links"][1, 2, 0] = kind
    with pytest.raises(ValueError, match="below 16"):
        masked_attention(**case)


def test_kernel_is_right_without_avx():
    script = (
        "import runpy, sys; tests = runpy.run_path(sys.argv[1]);"
        "assert 'numba' not in sys.modules;"
        "tests['test_odd_sizes'](13); tests['test_extreme_scores'](1e4);"
        "tests['test_exponential_is_accurate_over_its_range']()"
    )
    generic = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    subprocess.run([sys.executable, "-c", script, __file__], env=generic, check=True)


FLEX_CASES = [{}, {"masks": 0, "links": False, "width": 16}]


@pytest.mark.filterwarnings("ignore:flex_attention called without torch.compile")
@pytest.mark.parametrize("form", FLEX_CASES)
def test_flex_attention_gives_the_plain_form(form):
    case = make([5, 1, 9], **form)
    if "masks" in case:
        case["masks"][0, :, 2] = 0  # a query with no key
    assert_close(flex_attention(**case), plain_attention(**case))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
@pytest.mark.parametrize("form", FLEX_CASES)
def test_flex_attention_on_cuda_gives_the_plain_form_and_its_gradients(form):
    def on_cuda(**case):
        moved = {k: v.cuda() if isinstance(v, torch.Tensor) else v for k, v in case.items()}
        return flex_attention(**moved).cpu()

    case = make([5, 1, 9], **form)
    assert_close(run(on_cuda, case), run(plain_attention, case), atol=1e-3, rtol=1e-3)
