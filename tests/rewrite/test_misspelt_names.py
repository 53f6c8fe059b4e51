"""A misspelt op or attr fails where it is written, not by never matching."""

import ast
import re
from pathlib import Path

import pytest
import type_op_methods
from rewrites import function_of
from sketches import FLOAT, Sketch

import pbconv
from pbconv.decompose import driver
from pbconv.decompose.driver import decomposition
from pbconv.exporters.table import Table
from pbconv.graph import Ref
from pbconv.rewrite.editor import rule
from pbconv.rewrite.matcher import Op
from pbconv.rewrite.passes import Rewriter
from pbconv.schema import op_sets, opdefs
from pbconv.schema.twins import TWINS

OWN_ATTRS = ("kernel", "approximate", "linear_before_reset")


def leaky(b, x, *, alpah=0.2):
    return x


def needs_alpha(b, x, *, alpha):
    return x


@pytest.mark.parametrize(
    ("define", "name"),
    [
        (lambda: rule("Rleu")(lambda *_: None), "Rleu"),
        (lambda: rule("Mul", after=["Sigmiod"])(lambda *_: None), "Sigmiod"),
        (lambda: Op("Mul Subb", "x"), "Subb"),
        (lambda: decomposition("LeakyRleu")(needs_alpha), "LeakyRleu"),
        (lambda: decomposition("LeakyRelu")(leaky), "alpah"),
        (lambda: Table("T").lowering("LeakyRelu", "Relu")(needs_alpha), "alpha"),
        (lambda: Table("T").lowering("LeakyRelu", when=leaky)(needs_alpha), "alpah"),
        (lambda: Table("T").same(Tahn="TANH"), "Tahn"),
    ],
)
def test_a_misspelt_name_fails_at_registration(define, name):
    with pytest.raises(LookupError, match=name):
        define()


def test_the_builder_refuses_a_misspelt_attr():
    @rule("Neg")
    def total(node, editor):
        x = editor.value(Ref("x"), node)
        return x.builder.node("Sum", x, 0, keepdims=True)

    g = Sketch()
    function = function_of(g, [g.add("Neg", g.feed("x", FLOAT, (2,)))])
    with pytest.raises(AssertionError, match="keepdims"):
        Rewriter(function).sweep([total])


def test_the_ops_and_attrs_that_passes_look_for_exist():
    sets = [ops for ops in vars(op_sets).values() if isinstance(ops, frozenset)]
    opdefs.check_names(set().union(*sets, TWINS, TWINS.values()), "a set")
    package = Path(pbconv.__file__).parent
    for path in [*package.glob("passes/**/*.py"), *package.glob("tuned/passes/*.py")]:
        for call in ast.walk(ast.parse(path.read_bytes())):
            method = getattr(getattr(call, "func", None), "attr", None)
            if method in ("producer", "absorbable", "operands", "replacement"):
                names = [arg.value for arg in call.args if isinstance(arg, ast.Constant)]
                opdefs.check_names(names, str(path))
        for name in set(re.findall(r'attrs(?:\[|\.get\()"(\w+)"', path.read_text("utf-8"))):
            assert name in OWN_ATTRS or opdefs.is_attr(name), f"{path} reads the attr {name}"


def test_the_builders_stub_is_true():
    """A newer op may be missing from it: mypy says so when it is first used."""
    lines = type_op_methods.STUB.read_text("utf-8").removeprefix(type_op_methods.HEAD)
    assert set(lines.splitlines(keepends=True)) <= set(type_op_methods.methods())


def test_the_decompositions_of_an_op_have_distinct_priorities():
    """Or the order of the imports would decide which is tried first."""
    driver.all_decompositions()
    for op, ways in driver._registered.items():
        assert len({priority for priority, _ in ways}) == len(ways), op
