"""The CPU's fused kernels, against the same layers in PyTorch's own float64 operations."""

from copy import deepcopy
from unittest.mock import Mock

import pytest
import torch
from torch import nn

from gmtctr.nn.fused_inputs import embed_fields, place_nodes
from gmtctr.nn.kernels import fused, threads
from gmtctr.nn.products import bi_interaction
from gmtctr.nn.transformer import MaskedLayer
from gmtctr.training.cores import using_threads


def graph_of(lengths, mask_count):
    offsets, n = torch.tensor([0, *lengths]).cumsum(0), max(lengths) + 1
    masks = torch.rand(len(lengths), mask_count, n, n) * 2
    masks[masks < 0.7] = 0
    masks[0, 0, 1] = 0  # a root with no key
    return offsets, masks, torch.randint(16, (len(lengths), n, n), dtype=torch.uint8)


def random_layer(width=32, heads=4, link_bias=True):
    torch.manual_seed(0)
    layer = MaskedLayer(width, heads, 2 * width, nn.ReLU(), pre_norm=True, link_bias=link_bias)
    for parameter in layer.parameters():
        nn.init.normal_(parameter, std=0.2 if parameter.ndim > 1 else 0.7)
    return layer


def with_gradients(layer, method, h, graph):
    h = h.clone().requires_grad_()
    out = getattr(layer, method)(h, *graph)
    return out, *torch.autograd.grad(out.sin().sum(), [h, *layer.parameters()])


@pytest.mark.parametrize("method", ["forward", "at_roots"])
@pytest.mark.parametrize(
    ("width", "heads", "mask_count", "link_bias"),
    [(32, 4, 4, True), (16, 1, 1, False), (48, 8, 2, True), (48, 12, 3, True)],
)
def test_a_fused_layer_gives_the_plain_values_and_gradients(
    method, width, heads, mask_count, link_bias, monkeypatch
):
    monkeypatch.setattr(fused, "root_attention", spy := Mock(wraps=fused.root_attention))
    layer, lengths = random_layer(width, heads, link_bias), [2, 3, 5, 8, 13, 24, 51, 7]
    graph, h = graph_of(lengths, mask_count), torch.randn(sum(lengths), width) + 1
    ours = with_gradients(layer, method, h, graph)
    plain = with_gradients(deepcopy(layer).double(), method, h.double(), graph)
    assert spy.call_count == (method == "at_roots" and heads <= 8)
    for found, expected in zip(ours, plain, strict=True):
        limit = 2e-5 * expected.abs().max().item()
        torch.testing.assert_close(found.double(), expected, atol=limit, rtol=0)


@pytest.mark.parametrize("method", ["forward", "at_roots"])
def test_several_threads_repeat_exactly_and_agree_with_one(method, monkeypatch):
    monkeypatch.setattr(threads, "_SHARE_COST", 1)
    layer, graph, h = random_layer(), graph_of([11] * 20, 4), torch.randn(220, 32)
    with using_threads(1):
        alone = with_gradients(layer, method, h, graph)
    with using_threads(2):
        first, second = (with_gradients(layer, method, h, graph) for _ in range(2))
    torch.testing.assert_close(first, second, atol=0, rtol=0)
    torch.testing.assert_close(first, alone, atol=2e-4, rtol=1e-4)


def test_a_value_that_is_not_a_number_reaches_its_own_row_alone():
    layer, graph, h = random_layer(), graph_of([4, 4], 4), torch.randn(8, 32)
    h[0, 0] = torch.nan
    assert layer.at_roots(h, *graph).isnan().any(1).tolist() == [True, True, False, False]


def test_arguments_that_would_read_outside_an_array_are_refused():
    layer, (offsets, masks, links), h = random_layer(), graph_of([4, 4], 4), torch.randn(8, 32)
    with pytest.raises(ValueError, match="offsets must rise"):
        layer.at_roots(h, offsets + torch.tensor([0, 0, 1]), masks, links)
    with pytest.raises(ValueError, match="links must be below 16"):
        layer.at_roots(h, offsets, masks, links + 16)
    probes = torch.randn(2, 8, 16)
    with pytest.raises(ValueError, match=r"probes must be \(2, 8, 32\)"):
        fused.root_attention(h, layer.first_norm, probes, offsets, masks, links, layer.bias)


@pytest.mark.parametrize("dim", [8, 32])
def test_the_bi_interaction_sums_the_products_of_all_pairs(dim):
    e = torch.randn(3, 4, dim, requires_grad=True)
    pairs = sum(e[:, i] * e[:, j] for i in range(4) for j in range(i))
    found, expected = (
        (out, *torch.autograd.grad(out.sin().sum(), e)) for out in (bi_interaction(e), pairs)
    )
    torch.testing.assert_close(found, expected)


@pytest.mark.parametrize("dim", [1, 8, 20])
def test_embedded_fields_are_those_of_a_plain_loop(dim):
    table, offsets = torch.randn(12, dim, requires_grad=True), torch.tensor([0, 3, 5, 9, 11])
    categories, numbers = torch.tensor([[2, 0], [2, 1]]), torch.tensor([[0.5], [-2.0]])
    lists = torch.tensor([[3, 0, 3], [-1, -1, -1]]), torch.tensor([[1, -1], [0, 1]]).int()
    t = table
    by_hand = [t[2], t[3], (2 * t[8] + t[5]) / 3, t[10], 0.5 * t[11]]
    by_hand += [t[2], t[4], 0 * t[0], (t[9] + t[10]) / 2, -2 * t[11]]
    ours = embed_fields(table, offsets, categories, lists, numbers)
    found, expected = (
        (out, *torch.autograd.grad(out.sin().sum(), table))
        for out in (ours, torch.stack(by_hand).view(2, 5, dim))
    )
    torch.testing.assert_close(found, expected)
    with pytest.raises(IndexError):
        embed_fields(table, offsets, categories + 9, lists, numbers)


def test_placed_nodes_are_those_of_plain_operations():
    counts, place = (150, 0, 7), torch.randperm(157)
    mapped = [torch.randn(5, 32, requires_grad=True) for _ in counts]
    weights = [torch.randn(3, 32, requires_grad=True) for _ in counts]
    indices, features = [torch.randint(5, [n]) for n in counts], [torch.rand(n, 3) for n in counts]
    parts = mapped, indices, features, weights
    plain = torch.cat([m[i] + f @ w for m, i, f, w in zip(*parts, strict=True)])[place]
    found, expected = (
        (out, *torch.autograd.grad(out.sin().sum(), mapped + weights))
        for out in (place_nodes(*parts, place), plain)
    )
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-5)
    with pytest.raises(ValueError, match="each node once"):
        place_nodes(*parts, place // 2)
    with pytest.raises(IndexError):
        place_nodes(mapped, [index + 5 for index in indices], features, weights, place)
