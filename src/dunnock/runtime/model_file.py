"""The model file: an uncompressed zip of a manifest, ONNX graphs and arrays."""

import hashlib
import io
import json
import mmap
import struct
import zipfile
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO, Self

import numpy as np

from dunnock.core.arrays import Array, Arrays
from dunnock.core.errors import ModelFileError
from dunnock.core.files import OutputKind, atomic_write
from dunnock.runtime.graph import StoredGraph
from dunnock.runtime.manifest import FORMAT, Manifest

MANIFEST = "manifest.json"
_BUNDLED_DIRECTORY = Path(__file__).parent.parent / "models"
_ALIGNMENT = 64
_CHUNK_BYTES = 2**18
_MAX_VERIFIED_BYTES = 2**27
"""Memory-mapped arrays larger than this skip checksum verification."""
_MAX_MAGNITUDE = 1e18
"""The limit for absolute values: its square does not overflow float32."""
_DTYPES = {name: np.dtype(name).newbyteorder("<") for name in ("int8", "int64", "float32")}


@dataclass(frozen=True)
class ModelFile:
    manifest: Manifest
    arrays: Arrays = field(repr=False)
    graphs: dict[str, StoredGraph] = field(default_factory=dict, repr=False)
    members: tuple[ModelFile, ...] = field(default=(), repr=False)
    """The member models of a cascade."""
    is_mapped: bool = False
    """Whether its arrays, once it is saved, are memory-mapped when `read` is given `may_map`."""

    def compute_fingerprint(self) -> str:
        """Return a hash of everything that affects predictions."""
        manifest = self.manifest
        metadata = manifest.labels, manifest.details, manifest.calibration, manifest.settings
        digest = hashlib.sha256(
            json.dumps(
                [metadata, [member.compute_fingerprint() for member in self.members]]
            ).encode()
        )
        for array in self.arrays.values():
            digest.update(_get_bytes(array))
        return digest.hexdigest()

    def replace_manifest(self, **fields: Any) -> Self:
        """Return a copy whose manifest has these `fields`."""
        return replace(self, manifest=self.manifest.model_copy(update=fields))

    def get_layer_arrays(self, layer: str) -> Arrays:
        """Return the arrays of `layer`, with the layer's prefix removed from their names."""
        prefix = f"{layer}."
        return {
            name.removeprefix(prefix): array
            for name, array in self.arrays.items()
            if name.startswith(prefix)
        }

    def write(self, path: Path) -> None:
        """Write the file atomically. The output is byte-for-byte deterministic."""
        with atomic_write(path) as stream, zipfile.ZipFile(stream, "w") as archive:
            self._pack(archive, "")

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """Load trusted bytes that this program wrote, without the validation that `read` does."""
        return cls._unpack(zipfile.ZipFile(io.BytesIO(data)), Path())

    def _pack(self, archive: zipfile.ZipFile, prefix: str) -> None:
        contents = self.manifest.model_dump() | {
            "graphs": {name: graph.weights for name, graph in self.graphs.items()},
            "arrays": {
                name: [array.dtype.name, array.shape] for name, array in self.arrays.items()
            },
        }
        contents |= {"members": len(self.members)} if self.members else {}
        contents |= {"mapped": True} if self.is_mapped else {}
        _add_entry(
            archive, prefix + MANIFEST, json.dumps(contents, indent=1, allow_nan=False).encode()
        )
        for name, graph in self.graphs.items():
            _add_entry(archive, f"{prefix}graphs/{name}.onnx", graph.onnx)
        for name, array in self.arrays.items():
            _add_entry(archive, f"{prefix}arrays/{name}", _get_bytes(array))
        for index, member in enumerate(self.members):
            member._pack(archive, f"{prefix}members/{index}/")

    @classmethod
    def read(cls, path: Path, *, may_map: bool = False) -> Self:
        if not path.is_file():
            raise ModelFileError(f"There is no model file {path}. `dunnock train` makes one.")
        with path.open("rb") as stream:
            try:
                return cls._unpack(_open_archive(stream, path), path, may_map=may_map)
            except (
                zipfile.BadZipFile,
                struct.error,
                EOFError,
                OSError,
                *CORRUPTION_ERRORS,
            ) as error:
                raise create_corruption_error(path, error) from None

    @classmethod
    def _unpack(
        cls, archive: zipfile.ZipFile, path: Path, prefix: str = "", *, may_map: bool = False
    ) -> Self:
        contents = json.loads(archive.read(prefix + MANIFEST))
        if contents["format"] > FORMAT:
            raise ModelFileError(
                f"{path} comes from a newer dunnock: it has format {contents['format']}, and this "
                f"release reads up to {FORMAT}. Upgrade dunnock."
            )
        is_mapped = contents.get("mapped", False) and path.is_file()
        read = (
            _create_mmap_reader(archive) if is_mapped and may_map else partial(_read_entry, archive)
        )
        arrays = {
            name: np.frombuffer(read(f"{prefix}arrays/{name}"), _DTYPES[dtype]).reshape(shape)
            for name, (dtype, shape) in contents["arrays"].items()
        }
        for name, array in arrays.items():
            if array.dtype.kind == "f" and (array.ndim < 2 or not is_mapped):
                _check_range(name, array)
        graphs = {
            name: StoredGraph(archive.read(f"{prefix}graphs/{name}.onnx"), weights)
            for name, weights in contents["graphs"].items()
        }
        member_prefixes = (
            f"{prefix}members/{index}/" for index in range(contents.get("members", 0))
        )
        members = tuple(
            cls._unpack(archive, path, member_prefix) for member_prefix in member_prefixes
        )
        return cls(Manifest.model_validate(contents), arrays, graphs, members, is_mapped)


CORRUPTION_ERRORS = (
    *(ValueError, LookupError, TypeError, AttributeError),
    *(RuntimeError, ArithmeticError, AssertionError),
)
"""The exceptions that missing or inconsistent archive entries cause."""


def create_corruption_error(path: Path, error: Exception) -> ModelFileError:
    cause = f"{error} is missing" if isinstance(error, KeyError) else str(error).split("\n")[0]
    cause = cause or "a part is missing"
    return ModelFileError(f"{path} is damaged ({cause}). Copy it again, or train it again.")


def find_model(name: str | PathLike[str]) -> Path:
    """Return `name` as a path, or the bundled model of that name if no such file exists."""
    path = Path(name)
    bundled = [file for file in _BUNDLED_DIRECTORY.glob("*.dunnock") if file.stem == str(name)]
    return bundled[0] if bundled and not path.is_file() else path


def is_model_name(name: str | PathLike[str]) -> bool:
    """Return whether `name` refers to a model file, which need not exist."""
    path = find_model(name)
    return path.suffix == ".dunnock" or (path.is_file() and is_model_file(path))


def is_model_file(path: Path) -> bool:
    """Check only the header, so that a corrupt model file is recognized too."""
    with path.open("rb") as stream:
        return _has_model_header(stream)


MODEL_KIND: OutputKind = "a model", is_model_file


def _has_model_header(stream: BinaryIO) -> bool:
    header = stream.read(30 + len(MANIFEST))
    return header.startswith(b"PK") and header.endswith(MANIFEST.encode())


def _open_archive(stream: BinaryIO, path: Path) -> zipfile.ZipFile:
    if not _has_model_header(stream):
        raise ModelFileError(f"{path} is not a dunnock model. `dunnock train` makes one.")
    if not zipfile.is_zipfile(stream):
        raise ModelFileError(f"{path} is truncated: its end is missing. Copy it again.")
    archive = zipfile.ZipFile(stream)
    entries = archive.infolist()
    compressed = any(entry.compress_type != zipfile.ZIP_STORED for entry in entries)
    if compressed or sum(entry.file_size for entry in entries) > path.stat().st_size:
        raise ModelFileError(
            f"{path} has compressed entries, which dunnock never writes. Use the original file."
        )
    return archive


def _check_range(name: str, array: Array) -> None:
    """Reject NaN and extreme values: decoders assume that scores do not overflow or become NaN."""
    if not -_MAX_MAGNITUDE < array.min(initial=0) <= array.max(initial=0) < _MAX_MAGNITUDE:
        raise ValueError(f"{name} has a value that is NaN or out of range")


def _get_bytes(array: Array) -> memoryview:
    return np.ascontiguousarray(array, _DTYPES[array.dtype.name]).reshape(-1).view(np.uint8).data


def _read_entry(archive: zipfile.ZipFile, name: str) -> memoryview:
    """Read and verify an entry in chunks. `ZipFile.read` would hold a large one twice."""
    buffer = np.empty(archive.getinfo(name).file_size, np.uint8).data
    with archive.open(name) as stream:
        for start in range(0, len(buffer), _CHUNK_BYTES):
            buffer[start : start + _CHUNK_BYTES] = stream.read(_CHUNK_BYTES)
    return buffer.toreadonly()


def _create_mmap_reader(archive: zipfile.ZipFile) -> Callable[[str], memoryview]:
    assert archive.fp is not None
    buffer = memoryview(mmap.mmap(archive.fp.fileno(), 0, access=mmap.ACCESS_READ))

    def read_entry(name: str) -> memoryview:
        info = archive.getinfo(name)
        with archive.open(info) as stream:  # Reading it to its end verifies its checksum.
            while info.file_size <= _MAX_VERIFIED_BYTES and stream.read(_CHUNK_BYTES):
                pass
        lengths = struct.unpack_from("<HH", buffer, info.header_offset + 26)
        start = info.header_offset + 30 + sum(lengths)
        return buffer[start : start + info.file_size]

    return read_entry


def _add_entry(archive: zipfile.ZipFile, name: str, data: bytes | memoryview) -> None:
    """Pad the entry's header so that its data is aligned, and can be mapped into memory."""
    entry = zipfile.ZipInfo(name)
    zip64_bytes = 20 * (len(data) * 1.05 > zipfile.ZIP64_LIMIT)  # zipfile adds a ZIP64 field.
    padding = -(archive.start_dir + 30 + len(name.encode()) + 4 + zip64_bytes) % _ALIGNMENT
    entry.extra = struct.pack("<HH", 0xD935, padding) + bytes(padding)
    archive.writestr(entry, data)
