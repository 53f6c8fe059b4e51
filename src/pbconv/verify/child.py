"""The child process that `runtimes.py` starts, and the messages between the two.

A message is one line of JSON, followed by the bytes of the arrays that it lists. It is only data,
so a runtime that a hostile file has taken over cannot run code in the parent through it.
"""

from __future__ import annotations

import json
import os
import queue
import signal
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np

from pbconv.base import dtypes
from pbconv.base.dtypes import Array
from pbconv.base.errors import UnsupportedError
from pbconv.verify.loaders import LOADERS, Loaded

Message = tuple[dict[str, Any], list[Array]]


def send(pipe: IO[bytes], fields: dict[str, Any], arrays: Sequence[Array] = ()) -> None:
    specs = [
        (dtypes.from_numpy(x.dtype).name, x.shape, [*map(len, x.flat)] if x.dtype == object else [])
        for x in arrays
    ]
    contents = [b"".join(x.flat) if x.dtype == object else x.tobytes() for x in arrays]
    for content in (json.dumps([fields, specs]).encode() + b"\n", *contents):
        pipe.write(content)
    pipe.flush()


def receive(pipe: IO[bytes]) -> Message:
    """Raises EOFError if the other process has gone."""

    def read(size: int) -> bytes:
        if len(content := pipe.read(size)) < size:
            raise EOFError
        return content

    if not (line := pipe.readline()).endswith(b"\n"):
        raise EOFError
    fields, specs = json.loads(line)
    arrays = []
    for name, shape, lengths in specs:
        array = np.empty(shape, dtypes.BY_NAME[name].numpy)
        if array.dtype == object:
            array.ravel()[:] = list(map(read, lengths))
        else:
            array.ravel()[:] = np.frombuffer(read(array.nbytes), array.dtype)
        arrays.append(array)
    return fields, arrays


def serve() -> None:
    """Answer the requests on stdin, until the parent closes it or dies."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent decides what Ctrl-C ends.
    # The runtimes print on stdout, and on Windows a pending read of stdin blocks their loading.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    pending: queue.SimpleQueue[Message] = queue.SimpleQueue()

    def listen() -> None:
        """In a thread, so that the parent's death also ends a model that never stops."""
        try:
            while True:
                pending.put(receive(requests))
        finally:
            os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    models: dict[int, Loaded] = {}
    while True:
        try:
            send(replies, *_answer(models, *pending.get()))
        except Exception as error:  # The runtimes' errors have no class in common.
            is_missing = isinstance(error, UnsupportedError)
            send(replies, {"error": str(error) or repr(error), "is_missing": is_missing})


def _answer(models: dict[int, Loaded], fields: dict[str, Any], args: list[Array]) -> Message:
    """A request with no path closes its model. Any other loads it first, if need be."""
    key = fields["key"]
    if "path" not in fields:
        models.pop(key, None)
        return {}, []
    if key not in models:
        models[key] = LOADERS[fields["target"]](Path(fields["path"]), *fields["options"])
    if "ports" in fields:
        return {"ports": models[key].ports()}, []
    return {}, models[key].run(args)
