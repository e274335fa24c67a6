"""A graph's exports as files. PyG's own format is a pickle, so ours is safetensors and JSON."""

from pathlib import Path
from typing import TYPE_CHECKING

from safetensors.torch import load_file, save

from gmtctr.errors import InputError
from gmtctr.storage import read_json, write_json

if TYPE_CHECKING:
    from torch_geometric.data import HeteroData

FORMAT_VERSION = 1
_TENSORS, _NAMES = "pyg.safetensors", "pyg.json"


def write_pyg(data: "HeteroData", folder: Path) -> None:
    tensors = {f"birth.{k}": data[name].time for k, name in enumerate(data.node_types)}
    for k, kind in enumerate(data.edge_types):
        tensors |= {f"edge_index.{k}": data[kind].edge_index, f"time.{k}": data[kind].time}
    (folder / _TENSORS).write_bytes(save(tensors))
    ids = {name: data[name].raw_id for name in data.node_types}
    write_json(
        folder / _NAMES, {"format_version": FORMAT_VERSION, "nodes": ids, "edges": data.edge_types}
    )


def read_pyg(folder: Path) -> "HeteroData":
    from torch_geometric.data import HeteroData

    if not (folder / _NAMES).is_file():
        raise InputError(f"{folder} holds no PyG export. Write one with gmtctr graph export=pyg.")
    names, tensors, data = read_json(folder / _NAMES), load_file(folder / _TENSORS), HeteroData()
    for k, (name, ids) in enumerate(names["nodes"].items()):
        data[name].num_nodes, data[name].raw_id, data[name].time = (
            len(ids),
            ids,
            tensors[f"birth.{k}"],
        )
    for k, kind in enumerate(map(tuple, names["edges"])):
        data[kind].edge_index, data[kind].time = tensors[f"edge_index.{k}"], tensors[f"time.{k}"]
    return data
