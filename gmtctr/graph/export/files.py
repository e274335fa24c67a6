"""A graph's exports as files. PyG's own format is a pickle, so ours is safetensors and JSON."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

import networkx as nx
from safetensors.torch import load_file, save
from torch import Tensor

from gmtctr.errors import InputError
from gmtctr.storage import check_format, read_json, write_json

if TYPE_CHECKING:
    from torch_geometric.data import HeteroData

FORMAT_VERSION = 1
_TENSORS, _NAMES = "pyg.safetensors", "pyg.json"
_NOT_XML = re.compile(r"[\x00-\x1f\ufffe\uffff\\]")  # and the backslash, so no two IDs merge


def write_pyg(data: "HeteroData", folder: Path) -> None:
    tensors = dict[str, Tensor]()
    for k, nodes in enumerate(data.node_stores):
        tensors |= {f"birth.{k}": nodes.time, f"x.{k}": nodes.x}
    for k, edges in enumerate(data.edge_stores):
        tensors |= {f"{key}.{k}": tensor for key, tensor in edges.items()}
    (folder / _TENSORS).write_bytes(save(tensors))
    ids = {name: data[name].raw_id for name in data.node_types}
    write_json(
        folder / _NAMES, {"format_version": FORMAT_VERSION, "nodes": ids, "edges": data.edge_types}
    )


def read_pyg(folder: Path) -> "HeteroData":
    from torch_geometric.data import HeteroData

    if not (folder / _NAMES).is_file():
        raise InputError(f"{folder} holds no PyG export. Write one with gmtctr graph export=pyg.")
    check_format(
        names := read_json(folder / _NAMES), FORMAT_VERSION, f"{folder} holds a PyG export"
    )
    tensors, data = load_file(folder / _TENSORS), HeteroData()
    for name, ids in names["nodes"].items():
        data[name].num_nodes, data[name].raw_id = len(ids), ids
    nodes, edges = data.node_stores, [data[tuple(kind)] for kind in names["edges"]]
    for name, tensor in tensors.items():
        key, k = name.split(".")
        store = (nodes if key in ("birth", "x") else edges)[int(k)]
        store["time" if key == "birth" else key] = tensor
    return data


def write_graphml(whole: nx.MultiGraph, path: Path) -> None:
    """Control characters, which XML refuses or rewrites, are written as in a Python string."""

    def safe(text: str) -> str:
        return _NOT_XML.sub(lambda found: found[0].encode("unicode_escape").decode(), text)

    def attributes(given: dict[str, object]) -> dict[str, object]:
        return {key: safe(v) if isinstance(v, str) else v for key, v in given.items()}

    written = nx.MultiGraph()
    written.add_nodes_from(
        (safe(node), attributes(values)) for node, values in whole.nodes(data=True)
    )
    # An edge's key becomes its GraphML ID, which must be unique in the whole file.
    written.add_edges_from(
        (safe(a), safe(b), key, attributes(values))
        for key, (a, b, values) in enumerate(whole.edges(data=True))
    )
    nx.write_graphml(written, path)
