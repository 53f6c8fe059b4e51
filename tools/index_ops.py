"""Write the index from which the registry learns which family to import for an op."""

import importlib
import pkgutil
from pathlib import Path

import pbconv.ops
from pbconv.kernel import registry

PREFIX = "pbconv.ops."


def index():
    for module in pkgutil.walk_packages(pbconv.ops.__path__, PREFIX):
        importlib.import_module(module.name)
    return "".join(
        f"{name}\t{op.module.removeprefix(PREFIX)}\n"
        for name, op in sorted(registry.all_ops().items())
        if op.module.startswith(PREFIX)
    )


if __name__ == "__main__":
    Path(registry.INDEX).write_text(index(), encoding="utf-8", newline="\n")
