"""Write down which ops MLIR's tf dialect registers, by asking TensorFlow's verifier."""

from pathlib import Path

from oracle import tf

from pbconv.exporters import mlir
from pbconv.schema import opdefs


def is_registered(op):
    """No registered op takes a bare index, but an op that the dialect does not know takes any."""
    text = f'func.func @f(%x: index) {{ "tf.{op}"(%x) : (index) -> ()\n func.return }}'
    try:
        tf.mlir.experimental.run_pass_pipeline(text, "")
    except tf.errors.OpError:
        return True
    return False


if __name__ == "__main__":
    found = sorted(filter(is_registered, opdefs.names()))
    target = Path(mlir.__file__).with_name("registered_ops.txt")
    target.write_text("".join(f"{op}\n" for op in found), "ascii", newline="\n")
    print(f"{len(found)} of {len(opdefs.names())} ops are registered")
