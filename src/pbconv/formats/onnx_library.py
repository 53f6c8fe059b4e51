"""Questions for ONNX's compiled library: its checker, its shape inference and its op schemas.

`import onnx` takes longer than most exports, nearly all of it for Python helpers that these do not
need. So unless the program has imported it, a child process loads the compiled library alone. The
child runs this file as a script, which is why it imports nothing of pbconv at the top.
"""

from __future__ import annotations

import importlib.machinery
import importlib.util
import json
import sys
from collections.abc import Sequence
from typing import Any

_COMPILED = "onnx_cpp2py_export"

Usage = tuple[str, Sequence[str | None], Sequence[str]]
"""An op, and the types of its inputs and of its outputs, such as "tensor(float)"."""


def complaint(model: bytes) -> str:
    """What ONNX's checker finds wrong in its full check, or ""."""
    return _ask("check", model).decode()


def with_shapes(model: bytes) -> bytes:
    return _ask("infer", model)


def opsets_with(usages: Sequence[Usage]) -> list[list[int]]:
    """For each, the opsets that have the op for those types."""
    found: list[list[int]] = json.loads(_ask("opsets", json.dumps(usages).encode()))
    return found


def _ask(question: str, content: bytes) -> bytes:
    import subprocess

    from pbconv.base import extras
    from pbconv.base.errors import UnsupportedError, printable

    spec = None if "onnx" in sys.modules else importlib.util.find_spec("onnx")
    if not spec or not spec.submodule_search_locations:
        compiled = extras.require(f"onnx.{_COMPILED}", package="onnx", extra="onnx")
        return _answer(compiled, question, content)
    command = [sys.executable, "-I", "-S", __file__, question, *spec.submodule_search_locations]
    done = subprocess.run(command, input=content, capture_output=True, check=False)
    if done.returncode:
        reason = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise UnsupportedError(printable(f"ONNX's checker stopped ({done.returncode}): {reason}"))
    return done.stdout


def _answer(compiled: Any, question: str, content: bytes) -> bytes:
    if question == "infer":
        return bytes(compiled.shape_inference.infer_shapes(content, False, False, True))
    if question == "opsets":
        opsets = range(1, compiled.defs.schema_version_map()[""][1] + 1)
        found = [[n for n in opsets if _has(compiled, n, *usage)] for usage in json.loads(content)]
        return json.dumps(found).encode()
    try:
        compiled.checker.check_model(content, True)
    except (compiled.checker.ValidationError, compiled.shape_inference.InferenceError) as error:
        return str(error).encode()
    return b""


def _has(compiled: Any, opset: int, op: str, *sides: Sequence[str | None]) -> bool:
    if not compiled.defs.has_schema(op, opset, ""):
        return False
    schema = compiled.defs.get_schema(op, opset, "")
    return all(
        given is None or given in formal[min(at, len(formal) - 1)].types
        for side, formal in zip(sides, (schema.inputs, schema.outputs))
        for at, given in enumerate(side)
    )


def _serve(question: str, *folders: str) -> None:
    spec = importlib.machinery.PathFinder.find_spec(_COMPILED, folders)
    assert spec and spec.loader, f"the onnx package has no {_COMPILED}"
    compiled = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(compiled)
    sys.stdout.buffer.write(_answer(compiled, question, sys.stdin.buffer.read()))


if __name__ == "__main__":
    _serve(*sys.argv[1:])
