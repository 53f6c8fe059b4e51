"""Having jaxlib decode and verify a module. A damaged one can crash it, so it runs in a child."""

from __future__ import annotations

import atexit
import contextlib
import os
import re
import subprocess
import sys
import threading

from pbconv.base import extras, limits
from pbconv.base.errors import PbconvError, UnsupportedError, printable
from pbconv.formats.files import check_size
from pbconv.formats.stablehlo import child

_START = (
    "import sys, runpy; sys.path[:] = sys.argv[2:]; runpy.run_path(sys.argv[1], None, '__main__')"
)
_LEAST_SECONDS = 60
_LEAST_BYTES_PER_SECOND = 10**6
_PLACE = re.compile(r'error: (?:"-":(\d+):(\d+)|[^\n]*?): ([^\n]*)')
_VERSION = re.compile(rb"StableHLO_v(\d{1,4})\.(\d{1,4})\.(\d{1,4})")


class InvalidModule(PbconvError):
    """`line` and `column` count from 1 in a text, and are 0 where jaxlib gives none."""

    def __init__(self, message: str, line: int = 0, column: int = 0) -> None:
        super().__init__(printable(message[:500]))
        self.line, self.column = line, column


def generic_form(module: bytes) -> bytes:
    """The text, in MLIR's generic form, of a valid module that is bytecode or text."""
    check_size(len(module), "the StableHLO module")
    extras.require("jaxlib", package="jax", extra="stablehlo")
    seconds = limits.current().timeout or _LEAST_SECONDS + len(module) / _LEAST_BYTES_PER_SECOND
    reply = _decoder.ask(module, seconds)
    limits.check_time()
    if reply is None:
        raise InvalidModule("jaxlib crashed or hung on it")
    text, is_module = reply
    if is_module:
        return text
    message = text.decode(errors="replace")
    if version := _VERSION.search(module, 0, 64):
        _check_version(tuple(map(int, version.groups())))
    if found := _PLACE.search(message):
        raise InvalidModule(found[3], int(found[1] or 0), int(found[2] or 0))
    raise InvalidModule(f"jaxlib says: {message}")


def _check_version(written: tuple[int, ...]) -> None:
    stablehlo = extras.require("jaxlib.mlir.dialects.stablehlo", package="jax", extra="stablehlo")
    newest = stablehlo.get_current_version()
    if written > tuple(map(int, newest.split("."))):
        raise UnsupportedError(
            f"it is StableHLO {'.'.join(map(str, written))}, and this jaxlib reads up to {newest}: "
            "upgrade it with `pip install --upgrade jax`"
        )


class _Decoder:
    """Starting takes longer than decoding, so the child stays until it has been idle a while."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None

    def ask(self, module: bytes, seconds: float) -> tuple[bytes, bool] | None:
        """None if a new child dies too."""
        with self._lock:
            reply = self._exchange(self._process, module, seconds) if self._process else None
            limits.check_time()
            return reply or self._exchange(self._start(), module, seconds)

    def stop(self) -> None:
        process, self._process = self._process, None
        if process:
            with contextlib.suppress(OSError), process:
                process.kill()

    def _start(self) -> subprocess.Popen[bytes]:
        self._process = subprocess.Popen(
            [sys.executable, "-I", "-c", _START, child.__file__, *map(os.path.abspath, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            cwd=os.path.abspath(os.sep),  # Windows cannot delete a folder that a process is in.
            env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
        )
        return self._process

    def _exchange(
        self, process: subprocess.Popen[bytes], module: bytes, seconds: float
    ) -> tuple[bytes, bool] | None:
        assert process.stdin and process.stdout
        reply = None
        try:
            with contextlib.suppress(OSError):
                process.stdin.write(child.REQUEST.pack(len(module), seconds))
                process.stdin.write(module)
                process.stdin.flush()
            if len(header := process.stdout.read(child.REPLY.size)) == child.REPLY.size:
                size, is_module = child.REPLY.unpack(header)
                check_size(size, "the text of the StableHLO module")
                if len(text := process.stdout.read(size)) == size:
                    reply = text, is_module
        finally:
            if reply is None:  # Or the next reply would answer the wrong request.
                self.stop()
        return reply


def _forget_child() -> None:
    """A forked process must not share its parent's pipes."""
    global _decoder
    _decoder = _Decoder()


_decoder = _Decoder()
atexit.register(lambda: _decoder.stop())
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_forget_child)
