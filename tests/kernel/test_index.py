import subprocess
import sys
from pathlib import Path

from index_ops import index

from pbconv.kernel import registry


def test_the_index_is_current():
    assert Path(registry.INDEX).read_text(encoding="utf-8") == index(), "run `make op-index`"


def test_a_miss_imports_no_family():
    program = (
        "import sys; from pbconv.kernel import registry; before = set(sys.modules);"
        "assert registry.find('Missing') is None; assert set(sys.modules) == before"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_an_op_that_a_helper_registers_belongs_to_the_family_that_calls_the_helper():
    assert registry.find("Less").module == "pbconv.ops.math.logic"
