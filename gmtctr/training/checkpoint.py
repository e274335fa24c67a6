"""The one file from which a stopped job goes on: tensors, and a record of the rest in JSON."""

import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load, save, save_file
from torch import Tensor

from gmtctr.errors import InputError
from gmtctr.runs.upgrade import Identity, checkpoint_settings, earlier_values, upgraded_checkpoint
from gmtctr.training.distributed.process_group import ProcessGroup
from gmtctr.training.workspace import Workspace

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Checkpoint:
    tensors: dict[str, Tensor]
    record: dict[str, Any]

    def part(self, name: str) -> dict[str, Tensor]:
        """Takes out the tensors that `in_part` has named, so that their memory can be freed."""
        keys = [key for key in self.tensors if key.startswith(f"{name}/")]
        return {key.partition("/")[2]: self.tensors.pop(key) for key in keys}


def in_part(name: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {f"{name}/{key}": value.cpu().contiguous() for key, value in tensors.items()}


@dataclass(frozen=True)
class Checkpoints:
    """Reads and writes a job's checkpoint. Only the group's leader touches the disk."""

    workspace: Workspace
    identity: Identity
    group: ProcessGroup

    def write(self, checkpoint: Checkpoint) -> None:
        record = json.dumps({"job": self.identity, **checkpoint.record})
        header = {
            "format_version": str(FORMAT_VERSION),
            "record": record,
            "sha256": _digest(checkpoint.tensors, record),
        }
        draft, target = self.workspace.scratch / ".checkpoint", self.workspace.checkpoint
        try:
            save_file(checkpoint.tensors, draft, header)
        except SafetensorError as error:
            raise OSError(f"Cannot write {target}: {error}") from None
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(target)

    def read(self) -> Checkpoint | None:
        path, group = self.workspace.checkpoint, self.group
        tensors: dict[str, Tensor] = {}

        def record() -> dict[str, Any] | None:
            if not path.exists():
                return None
            found = read_checkpoint(path)
            refuse_other_job(found.record["job"], self.identity, self.workspace.out)
            tensors.update(found.tensors)
            return found.record

        if (found := group.by_leader(record)) is None:
            return None
        return Checkpoint(
            load(group.broadcast(save(tensors))) if group.size > 1 else tensors, found
        )


def read_checkpoint(path: Path) -> Checkpoint:
    try:
        with safe_open(path, "pt") as file:
            header = file.metadata()
            if (version := int(header["format_version"])) > FORMAT_VERSION:
                raise InputError(f"{path} has format {version}, which needs a newer gmtctr.")
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if _digest(tensors, header["record"]) == header["sha256"]:
            return Checkpoint(tensors, upgraded_checkpoint(json.loads(header["record"])))
    except (SafetensorError, KeyError, TypeError, ValueError):
        pass
    raise InputError(f"{path} is damaged. Delete it to train from the start.")


def stored_job(path: Path) -> Identity:
    """The settings of a checkpoint's job, or nothing if there is no checkpoint."""
    return checkpoint_settings(read_checkpoint(path).record) if path.exists() else {}


def refuse_other_job(stored: Identity, given: Identity, out: Path) -> None:
    """Refuse to go on with another job's work."""
    lacking = earlier_values(stored | given)
    for key in {**given, **stored}:
        values = [job.get(key, lacking.get(key)) for job in (stored, given)]
        if values[0] != values[1]:
            was, now = (json.dumps(value, ensure_ascii=False) for value in values)
            cause = "other data" if key == "data" else f"other settings ({key}={was}, not {now})"
            raise InputError(
                f"{out} already exists, from {cause}, and is never overwritten. "
                "Run it as it was, or choose another out=."
            )


def _digest(tensors: Mapping[str, Tensor], record: str) -> str:
    digest = hashlib.sha256(record.encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {list(tensor.shape)}".encode())
        digest.update(tensor.flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()
