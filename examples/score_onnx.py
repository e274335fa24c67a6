"""Scores raw rows with an ONNX export, with only NumPy, PyArrow and ONNX Runtime.

A real service would load the files once.
"""

import json
import re

import numpy as np
import onnxruntime
import pyarrow.parquet as pq


def cell(row, entry):
    rule = entry["derive"]
    if entry["column"] in row or not rule:
        return row[entry["column"]]
    source = row[rule["source"]]
    if "divisor" in rule:
        return source and str(int(float(source) // rule["divisor"]))
    found = re.search(rule["pattern"], source)
    return found[1] if found else ""


def encode(cells, entry, encoder):
    if entry["kind"] == "numeric":
        return [np.interp(float(c), encoder["value"], encoder["scaled"]) if c else 0 for c in cells]
    if entry["kind"] == "vector":
        centre, axes = np.array(encoder["centre"]), np.array(encoder["axes"])
        given = [json.loads(c or "[]") for c in cells]
        reduced = [((x if any(x) or 0 < len(x) < 8 else centre) - centre) @ axes for x in given]
        return [x / max(np.linalg.norm(x) / 4, 1) for x in reduced]
    codes = dict(zip(encoder["value"], encoder["code"], strict=True))
    if entry["kind"] == "categorical":
        return [codes.get(c, 0) for c in cells]
    return [[codes.get(part, 0) for part in c.split(entry["separator"]) if part] for c in cells]


def look_up(ids, times, lines):
    by_id = {}
    for line in lines:  # an ID's versions are in order of time
        by_id.setdefault(line["id"], []).append(line)
    for id, time in zip(ids, times, strict=True):
        first, *versions = by_id.get(id, by_id[""])
        yield [first, *(line for line in versions if line["valid_from"] < time)][-1]


def score(folder, rows, times):
    """`rows` are dicts of text, in the log's columns. `times` are UTC microseconds."""
    about, found, tensors = json.loads((folder / "inputs.json").read_bytes()), {}, {}
    for owner, entry in about["tables"].items():
        lines = pq.read_table(folder / entry["file"]).to_pylist()
        found[owner] = list(look_up([cell(row, entry) for row in rows], times, lines))
    for entry in about["inputs"]:
        if entry["owner"] == "context":
            encoder = pq.read_table(folder / entry["encoder"]).to_pydict()
            values = encode([cell(row, entry) for row in rows], entry, encoder)
        else:
            values = [line[entry["name"]] for line in found[entry["owner"]]]
        if entry["kind"] == "list":
            length = max(1, *map(len, values))
            values = [codes + [-1] * (length - len(codes)) for codes in values]
        kind = np.float32 if entry["kind"] in ("numeric", "vector") else np.int64
        tensors[entry["name"]] = np.array(values, kind)
    return onnxruntime.InferenceSession(folder / "model.onnx").run(None, tensors)[0]
