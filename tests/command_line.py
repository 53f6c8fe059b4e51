"""Running the command line in tests, and writing small graphs for it."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from click.testing import CliRunner, Result
from sketches import FLOAT, Sketch, float_function

from pbconv.base import dtypes
from pbconv.cli import main

DIGITS = Path(__file__).parent.parent / "testdata" / "digits"
MODEL = DIGITS / "model.pbtxt"


def invoke(*args: object, code: int = 0) -> Result:
    result = CliRunner().invoke(main, list(map(str, args)))
    assert result.exit_code == code, result.output
    return result


def as_json(*args: object, code: int = 0) -> Any:
    return json.loads(invoke(*args, "--json", code=code).stdout)


def refusal(*args: object, code: int = 1) -> str:
    return invoke(*args, code=code).stderr


def echo_graph(folder: Path, shape: Any = None, dtype: str = "float32") -> Path:
    """Its output y is its input x."""
    sketch = Sketch()
    sketch.add("Identity", sketch.feed("x", dtypes.BY_NAME[dtype], shape), name="y")
    return sketch.write(folder)


def calling_graph(folder: Path) -> Path:
    twice = float_function("twice", lambda body, x: body.add("AddV2", x, x, name="sum"))
    sketch = Sketch()
    first = sketch.add("twice", sketch.feed("x", FLOAT, (None, 3)), name="first")
    sketch.add("twice", first, name="second")
    return sketch.write(folder / "calls.pbtxt", twice)
