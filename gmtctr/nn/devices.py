"""The device that a user names."""

import logging

import torch

from gmtctr.errors import InputError

log = logging.getLogger("gmtctr")


def find_device(name: str, key: str = "device") -> torch.device:
    """`name` is cpu, cuda, cuda:N or auto. `key` is the setting that messages name."""
    # The count includes GPUs whose driver is too old for this PyTorch.
    count = torch.cuda.device_count() if name != "cpu" and torch.cuda.is_available() else 0
    if name != "cpu" and not count and torch.cuda.device_count():
        cause = "PyTorch cannot use this machine's GPU. Update its driver"
        if name.startswith("cuda"):
            raise InputError(f"{cause}, or give {key}=cpu.")
        log.warning(f"{cause}. Until then, the CPU is used.")
    known = ["cpu", *["cuda"] * bool(count), *(f"cuda:{number}" for number in range(count))]
    if name not in ("auto", *known):
        raise InputError(f"{key}: there is no '{name}' here. Choose from: {', '.join(known)}.")
    return torch.device(known[bool(count)] if name == "auto" else name)
