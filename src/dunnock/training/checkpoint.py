"""Checkpoints: nested dicts of tensors and JSON values, written atomically as safetensors."""

import json
from pathlib import Path
from typing import Any

import safetensors.torch
from torch import Tensor

from dunnock.core.files import atomic_write

_TENSOR_KEY = "$tensor"


def save_checkpoint(path: Path, state: dict[str, Any]) -> None:
    with atomic_write(path) as stream:
        stream.write(_pack_checkpoint(state))


def _pack_checkpoint(state: dict[str, Any]) -> bytes:
    tensors: dict[str, Tensor] = {}

    def extract_tensor(tensor: Tensor) -> dict[str, str]:
        name = str(len(tensors))
        tensors[name] = tensor.detach().cpu().contiguous()
        return {_TENSOR_KEY: name}

    structure = json.dumps(state, default=extract_tensor)
    return safetensors.torch.save(tensors, {"outline": structure})


def unpack_checkpoint(data: bytes) -> dict[str, Any]:
    tensors = safetensors.torch.load(data)
    header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
    state: dict[str, Any] = json.loads(
        header["__metadata__"]["outline"],
        object_hook=lambda mapping: (
            tensors[mapping[_TENSOR_KEY]].clone() if _TENSOR_KEY in mapping else mapping
        ),
    )
    return state
