"""Running an ONNX, TensorFlow Lite or StableHLO file where its runtime cannot harm pbconv.

The runtimes abort, crash or loop for ever on some files and inputs. So they live in one child
process, which all models share. It starts on first use and again after a crash, and it ends when
this process does. It is a plain `python -c`: multiprocessing would import the caller's script.
"""

from __future__ import annotations

import atexit
import contextlib
import itertools
import os
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence
from typing import Any

from pbconv.base import limits
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError, UnsupportedError, printable
from pbconv.formats.files import PathLike
from pbconv.verify.child import Message, receive, send
from pbconv.verify.loaders import RUNTIME_NAMES, Port, Ports

_START = "import sys; sys.path[:] = sys.argv[1:]; from pbconv.verify.child import serve; serve()"
_MOST_LETTERS = 1000
_keys = itertools.count()


class RuntimeMissing(UnsupportedError):
    """The runtime is not installed."""


class RuntimeModel:
    """A file in its own runtime. Use it in a `with` block, which frees its memory at the end."""

    def __init__(
        self, path: PathLike, target: str, signature: str | None = None, *, optimize: bool = False
    ) -> None:
        """`target` is "onnx", "tflite" or "stablehlo". The first use loads the file.

        signature: of a TensorFlow Lite file, or "" for its default one. The inputs and outputs are
            then that signature's, in the order of their keys.
        optimize: for ONNX Runtime's default optimizations, which make the integer kernels.
        """
        is_keyed = target == "tflite" and signature is not None
        self._request = {
            "key": next(_keys),
            "path": os.path.abspath(path),
            "target": target,
            "options": [optimize] if target == "onnx" else [signature] if is_keyed else [],
        }
        self.target = target
        self._runtime = RUNTIME_NAMES[target]

    def ports(self) -> Ports:
        """The inputs and the outputs."""
        inputs, outputs = (
            [Port(name, t, shape and tuple(shape), *rest) for name, t, shape, *rest in side]
            for side in self._ask({"ports": True}, (), None)[0]["ports"]
        )
        return inputs, outputs

    def run(self, args: Sequence[Array], seconds: float | None = None) -> list[Array]:
        """Inputs and outputs are in the file's order. `Limits.timeout` overrides `seconds`."""
        return self._ask({}, args, seconds)[1]

    def _ask(self, fields: dict[str, Any], args: Sequence[Array], seconds: float | None) -> Message:
        seconds = limits.current().timeout or seconds
        try:
            reply, results = _child.ask(self._request | fields, args, seconds)
        except ChildProcessError as error:
            raise PbconvError(printable(f"{self._runtime} {error}")) from None
        if reply.get("is_missing"):
            raise RuntimeMissing(reply["error"])
        if "error" in reply:
            raise PbconvError(printable(f"{self._runtime} says: {reply['error'][:_MOST_LETTERS]}"))
        return reply, results

    def __enter__(self) -> RuntimeModel:
        return self

    def __exit__(self, *_: object) -> None:
        if _child.is_running():
            with contextlib.suppress(ChildProcessError):
                _child.ask({"key": self._request["key"]}, (), None)


class _Child:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._files = contextlib.ExitStack()

    def is_running(self) -> bool:
        return bool(self._process and self._process.poll() is None)

    def ask(self, fields: dict[str, Any], args: Sequence[Array], seconds: float | None) -> Message:
        """Raises ChildProcessError, with the rest of a sentence, if the child dies or is late."""
        with self._lock:
            process = self._process if self._process and self.is_running() else self._start()
            assert process.stdin and process.stdout
            self._log.seek(0)
            self._log.truncate()
            alarm = threading.Timer(min(seconds or 1e6, 1e6), process.kill)
            alarm.daemon = True
            try:
                alarm.start()
                send(process.stdin, fields, args)
                return receive(process.stdout)
            except (EOFError, OSError):
                # The alarm is finished only once it has killed.
                code, is_late = process.wait(), alarm.finished.wait(0.05)
                late = f"gave no result in {alarm.interval:,.0f} s; --timeout allows more"
                raise ChildProcessError(late if is_late else self._crash(code)) from None
            except BaseException:  # After Ctrl-C, the next reply would answer the wrong request.
                self.stop()
                raise
            finally:
                alarm.cancel()

    def _start(self) -> subprocess.Popen[bytes]:
        self.stop()
        self._log = self._files.enter_context(tempfile.TemporaryFile(buffering=0))  # noqa: SIM115
        self._process = subprocess.Popen(
            [sys.executable, "-c", _START, *map(os.path.abspath, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            cwd=os.path.abspath(os.sep),  # Windows cannot delete a folder that a process is in.
            env={**os.environ, "JAX_PLATFORMS": "cpu", "OPENBLAS_NUM_THREADS": "1"},
        )
        return self._files.enter_context(self._process)

    def _crash(self, code: int) -> str:
        self._log.seek(0)
        said = self._log.read().decode(errors="replace").strip().splitlines()[-2:]
        cause = signal.strsignal(-code) if code < 0 else f"exit code {code}"
        return " ".join([f"crashed ({cause}).", *said])[:_MOST_LETTERS]

    def stop(self) -> None:
        if self._process:
            self._process.kill()
        self._process = None
        with contextlib.suppress(OSError):  # From flushing a pipe that nobody reads.
            self._files.close()

    def disown(self) -> None:
        """In a fork, whose copy of the pipe would keep the original's child alive."""
        if self._process and self._process.stdin:
            with open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), self._process.stdin.fileno(), inheritable=False)
            self._process.returncode = 0
        self._lock, self._process = threading.Lock(), None
        self._files = contextlib.ExitStack()


_child = _Child()
atexit.register(_child.stop)
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_child.disown)
