"""Time the fused attention kernel and the plain PyTorch form, alternately, and print the ratio.

python scripts/bench_attention.py [--threads 1] [--rows 256] [--repeats 15]
"""

import argparse
import statistics
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gmtctr.nn.attention import LINK_KINDS, masked_attention, plain_attention


class Shape(NamedTuple):
    fewest: int
    most: int
    heads: int
    width: int
    masks: int = 0
    links: bool = False


SHAPES = {
    "GMT, 40 nodes": Shape(40, 40, heads=4, width=8, masks=4),
    "GMT, 40 nodes, links": Shape(40, 40, heads=4, width=8, masks=4, links=True),
    "GMT, 25-40 nodes": Shape(25, 40, heads=4, width=8, masks=4),
    "GMT, 25-40 nodes, links": Shape(25, 40, heads=4, width=8, masks=4, links=True),
    "AutoInt, 2 heads of 32": Shape(36, 36, heads=2, width=32),
    "InterHAt, 4 heads of 4": Shape(36, 36, heads=4, width=4),
    "InterHAt, 4 heads of 16": Shape(36, 36, heads=4, width=16),
}


def make_arguments(shape: Shape, rows: int) -> dict[str, Any]:
    lengths = torch.randint(shape.fewest, shape.most + 1, (rows,))
    square = (shape.most, shape.most)
    arguments = {
        "qkv": torch.randn(int(lengths.sum()), 3, shape.heads, shape.width, requires_grad=True),
        "offsets": torch.nn.functional.pad(lengths.cumsum(0), (1, 0)),
        "scale": shape.width**-0.5,
    }
    if shape.masks:
        arguments["masks"] = (torch.rand(rows, shape.masks, *square) - 0.3).relu()
    if shape.links:
        arguments["links"] = torch.randint(LINK_KINDS, (rows, *square), dtype=torch.uint8)
        arguments["bias"] = torch.randn(shape.heads, LINK_KINDS, requires_grad=True)
    return arguments


def time_step(attend: Callable[..., Tensor], arguments: dict[str, Any]) -> tuple[float, float]:
    """Seconds for the forward pass, and for both passes."""
    trained = [arguments[name] for name in ("qkv", "bias") if name in arguments]
    d_mixed = torch.randn_like(arguments["qkv"][:, 0]).flatten(1)
    start = time.perf_counter()
    mixed = attend(**arguments)
    middle = time.perf_counter()
    torch.autograd.grad(mixed, trained, d_mixed)
    return middle - start, time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rows", type=int, default=256)
    parser.add_argument("--repeats", type=int, default=15)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    torch.manual_seed(0)
    print(f"Median µs per row; {options.rows} rows, {options.threads} thread(s)")
    print(f"{'':24}{'forward':>24}{'forward and backward':>24}")
    print(f"{'':24}" + f"{'kernel':>8}{'plain':>8}{'ratio':>8}" * 2)
    for name, shape in SHAPES.items():
        arguments = make_arguments(shape, options.rows)
        rounds = [
            (time_step(masked_attention, arguments), time_step(plain_attention, arguments))
            for _ in range(1 + options.repeats)
        ][1:]  # the first round loads or compiles the kernel
        line = f"{name:24}"
        for part in (0, 1):
            fused, plain = (
                statistics.median(times[form][part] for times in rounds) * 1e6 / options.rows
                for form in (0, 1)
            )
            line += f"{fused:8.1f}{plain:8.1f}{plain / fused:8.1f}"
        print(line)


if __name__ == "__main__":
    main()
