"""Write ICU's script number for each run of code points to src/pbconv/ops/text/scripts.tsv."""

from pathlib import Path

import numpy as np
import tensorflow as tf

TARGET = Path(__file__).resolve().parent.parent / "src/pbconv/ops/text/scripts.tsv"

# The first number that is no code point stands for all the others.
numbers = tf.strings.unicode_script(np.arange(0x110001, dtype=np.int32)).numpy()
starts = np.flatnonzero(np.diff(numbers, prepend=-2))
TARGET.write_text("".join(f"{start}\t{numbers[start]}\n" for start in starts), newline="\n")
