"""NumPy's .npy and .npz files. Nothing is ever pickled or unpickled."""

from __future__ import annotations

import io
import re
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import IO

import numpy as np

from pbconv.base import limits
from pbconv.base.dtypes import Array, in_numpy_type
from pbconv.base.errors import PbconvError, did_you_mean, printable
from pbconv.formats.files import PathLike, atomic_write, read_bytes

# An .npz is a zip file, so a key must not be a path that leads out of where it is unpacked.
_PLAIN_KEY = re.compile(r"(?![/.]|.:/)(?!.*/\.\.)(?!.*\.npy$)[\w ./:;<>,=+@-]*")
_LONGEST_KEY = 65_000


def read_array(path: PathLike) -> Array:
    data = read_bytes(path)
    with explained(path):
        return decode_array(io.BytesIO(data))


class Archive(Mapping[str, Array]):
    """An .npz file. Each array is decoded when it is asked for."""

    def __init__(self, path: PathLike) -> None:
        import zipfile
        from urllib.parse import unquote

        self._path = path
        data = read_bytes(path)
        with explained(path):
            self._zip = zipfile.ZipFile(io.BytesIO(data))
        self._members = {
            unquote(member.filename.removesuffix(".npy")): member
            for member in self._zip.infolist()
            if member.filename.endswith(".npy")
        }

    def __getitem__(self, key: str) -> Array:
        if key not in self._members:
            hint = did_you_mean(key, self) or f"; its keys are {list(self)[:20]}"
            raise PbconvError(printable(f"{self._path} has no array {key!r}{hint}"))
        limits.check_tensor([self._members[key].file_size], 1)
        with explained(f"{self._path}[{key}]"), self._zip.open(self._members[key]) as stream:
            return decode_array(stream)

    def __contains__(self, key: object) -> bool:
        return key in self._members

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def __len__(self) -> int:
        return len(self._members)


def decode_array(stream: IO[bytes]) -> Array:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # About the spelling of the header.
        array = np.lib.format.read_array(stream, allow_pickle=False)
    if array.dtype.names:
        raise ValueError("it holds records; save each field as an array of its own")
    if array.dtype.kind == "U":  # NumPy does not check, and Python fails on such a string.
        codes = np.frombuffer(array.tobytes(), np.dtype("u4").newbyteorder(array.dtype.byteorder))
        if codes.max(initial=0) > sys.maxunicode:
            raise ValueError("its text is not Unicode")
    return array.astype(object) if array.dtype.kind == "V" else array


@contextmanager
def explained(name: object) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # NumPy, zipfile and the decompressors have a dozen kinds.
        reason = str(error)[:200] or type(error).__name__
        if "allow_pickle" in reason:
            reason = "it holds pickled objects, which can run code; save numbers, or dtype=bytes"
        raise PbconvError(printable(f"cannot read {name} as a NumPy file: {reason}")) from None


def write_array(path: PathLike, name: str, array: Array) -> None:
    with atomic_write(path) as stream:
        # NumPy writes a real file by its descriptor, and then loses the reason for a failure.
        np.lib.format.write_array(buffer := io.BytesIO(), storable(name, array), None, False)
        stream.write(buffer.getbuffer())


@contextmanager
def write_archive(path: PathLike) -> Iterator[Callable[[str, Array], None]]:
    """Give a function that adds an array to an .npz, which appears only if all goes well."""
    import zipfile

    def add(name: str, array: Array) -> None:
        with archive.open(member_name(name), "w", force_zip64=True) as member:
            np.lib.format.write_array(member, storable(name, array), allow_pickle=False)

    with atomic_write(path) as stream, zipfile.ZipFile(stream, "w") as archive:
        yield add


def member_name(name: str) -> str:
    from urllib.parse import quote

    key = name[:_LONGEST_KEY]
    if not _PLAIN_KEY.fullmatch(key):
        key = quote(key, safe="", errors="surrogateescape").replace(".", "%2E")
    if len(key.encode()) >= _LONGEST_KEY:
        raise PbconvError(printable(f"the name {name[:50]}... is too long for an .npz key"))
    return f"{key}.npy"


def storable(name: str, array: Array) -> Array:
    """The same values in a type that NumPy reads back unaided."""
    if array.dtype == object:
        longest = max(map(len, array.ravel()), default=0)
        limits.check_tensor(array.shape, longest)
        if any(item.endswith(b"\0") for item in array.ravel()):
            if any(len(item) != longest for item in array.ravel()):
                message = f"cannot save {name}: NumPy files drop the zero bytes that end a string"
                raise PbconvError(printable(message))
            return array.astype(f"S{longest}").view(f"V{longest}")
        return array.astype(f"S{max(longest, 1)}")
    return in_numpy_type(array)
