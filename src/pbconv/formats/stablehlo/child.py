"""The child process in which jaxlib reads modules. It is a script, and imports none of pbconv.

A request is a header and a module. A reply is a header and the module in MLIR's generic form, or
else jaxlib's message.
"""

from __future__ import annotations

import faulthandler
import importlib
import os
import signal
import struct
import sys
from typing import Any

REQUEST = struct.Struct("<Qd")
"""The size of the module, and the seconds that it may take."""
REPLY = struct.Struct("<Q?")
"""The size of the text, and whether it is a module."""
BYTECODE_MAGIC = b"ML\xefR"
_IDLE_SECONDS = 30
_SPARE_BYTES = 2**31
_BYTES_PER_BYTE = 64


def _context() -> Any:
    def load(name: str) -> Any:
        return importlib.import_module(f"jaxlib.mlir.{name}")

    try:
        builtin = load("_mlir_libs._jax_mlir_ext")
    except ImportError:  # Before jaxlib 0.7.
        builtin = load("_mlir_libs.register_jax_dialects")
    context, registry = load("ir").Context(), load("ir").DialectRegistry()
    builtin.register_dialects(registry)
    context.append_dialect_registry(registry)
    context.enable_multithreading(False)
    for dialect in ("stablehlo", "chlo", "sdy"):
        load(f"dialects.{dialect}").register_dialect(context)
    load("dialects.mhlo").register_mhlo_dialect(context)
    context.load_all_available_dialects()
    return context


def _generic_form(data: bytes) -> bytes:
    ir: Any = importlib.import_module("jaxlib.mlir.ir")
    stablehlo: Any = importlib.import_module("jaxlib.mlir.dialects.stablehlo")
    with _context() as context:
        if data.startswith(BYTECODE_MAGIC):
            module = stablehlo.deserialize_portable_artifact(context, data)
        else:
            module = ir.Module.parse(data)
        module.operation.verify()
        text: bytes = module.operation.get_asm(
            binary=True, print_generic_op_form=True, enable_debug_info=True
        )
    return text


def _cap_memory(size: int) -> None:
    """A damaged count in the bytecode can ask for any amount."""
    if sys.platform == "linux":
        import resource

        _, hard = resource.getrlimit(resource.RLIMIT_DATA)
        if hard == resource.RLIM_INFINITY:
            resource.setrlimit(resource.RLIMIT_DATA, (_SPARE_BYTES + _BYTES_PER_BYTE * size, hard))


def _serve() -> None:
    """faulthandler's watchdog ends the process on any system, and even within compiled code."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent decides what Ctrl-C ends.
    requests, replies = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    _context()
    while len(header := requests.read(REQUEST.size)) == REQUEST.size:
        size, seconds = REQUEST.unpack(header)
        faulthandler.dump_traceback_later(seconds, exit=True)
        _cap_memory(size)
        try:
            text, is_module = _generic_form(requests.read(size)), True
        except Exception as error:  # Its errors have no class in common.
            text, is_module = str(error).encode(errors="replace"), False
        replies.write(REPLY.pack(len(text), is_module))
        replies.write(text)
        replies.flush()
        del text
        faulthandler.dump_traceback_later(_IDLE_SECONDS, exit=True)


if __name__ == "__main__":
    _serve()
