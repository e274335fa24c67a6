"""The peer of sampler.py, which starts it. It prints a rate for each line that it reads."""

import json
import sys
import time
from itertools import islice, product
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch_geometric.data import HeteroData
from torch_geometric.loader import LinkNeighborLoader


def read_graph(folder: Path) -> HeteroData:
    names = json.loads((folder / "pyg.json").read_text(encoding="utf-8"))
    tensors, data = load_file(folder / "pyg.safetensors"), HeteroData()
    for name, ids in names["nodes"].items():
        data[name].num_nodes = len(ids)
    for k, kind in enumerate(map(tuple, names["edges"])):
        data[kind].edge_index, data[kind].time = tensors[f"edge_index.{k}"], tensors[f"time.{k}"]
    return data


def main() -> None:
    torch.set_num_threads(1)
    folder, size, wanted = Path(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3])
    data, roots = read_graph(folder), torch.from_numpy(np.load(folder / "roots.npy"))

    def loader(fan_out: tuple[int, ...], strategy: str) -> LinkNeighborLoader:
        logged, other = list(fan_out[:2]), list(fan_out[2:])
        return LinkNeighborLoader(
            data,
            {kind: logged if "click" in kind[1] else other for kind in data.edge_types},
            edge_label_index=(("user", "click", "item"), roots[:2]),
            edge_label_time=roots[2],
            time_attr="time",
            temporal_strategy=strategy,
            batch_size=size,
        )

    def measure(batches: LinkNeighborLoader, limit: int | None = None) -> tuple[float, float]:
        """Distinct nodes a row, and a second."""
        start = time.perf_counter()
        counts = [
            (batch.num_nodes, len(batch["user", "click", "item"].input_id))
            for batch in islice(batches, limit)
        ]
        nodes, rows = np.sum(counts, axis=0)
        return nodes / rows, nodes / (time.perf_counter() - start)

    # Two hops, since ours reaches that far: the fan-out nearest in size, and its faster strategy.
    fan_outs = product(range(1, 5), range(1, 3), range(2), range(2))
    fan_out = min(fan_outs, key=lambda each: abs(measure(loader(each, "last"), 4)[0] - wanted))
    strategy = max(("uniform", "last"), key=lambda each: measure(loader(fan_out, each))[1])
    chosen = loader(fan_out, strategy)
    print(f"{measure(chosen)[0]:.1f}, with fan-out {fan_out} and '{strategy}'", flush=True)
    for _ in sys.stdin:
        print(measure(chosen)[1], flush=True)


if __name__ == "__main__":
    main()
