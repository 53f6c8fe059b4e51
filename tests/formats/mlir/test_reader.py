from pathlib import Path

import fuzz_mlir
import numpy as np
import pytest
from click.testing import CliRunner

import pbconv
from pbconv.base.errors import LimitError, PbconvError, UnsupportedError
from pbconv.cli import main
from pbconv.formats.graphdef import decode_graph

EXAMPLES = Path(__file__).parents[3] / "testdata/mlir"
F32 = "tensor<f32>"
HANDLE = "tensor<!tf_type.resource<tensor<f32>>>"


def function(*lines, args=f"%x: {F32}", results=F32, attrs="", name="main"):
    heading = f"func.func @{name}({args}) -> ({results}) attributes {{{attrs}}} {{"
    return "\n".join([heading, *lines, "}\n"]).encode()


def nodes_of(text):
    return decode_graph(pbconv.read_graph(text)).nodes


def constant(literal, declared, trailer=b""):
    line = f'%0 = "tf.Const"() {{value = {literal} : {declared}}} : () -> {declared} loc("c")'
    text = function(line, f"return %0 : {declared}", args="", results=declared) + trailer
    return nodes_of(text)["c"].attrs["value"]


def problems(text):
    return [(p.code, p.line, p.column) for p in pbconv.check(text) if p.severity == "error"]


@pytest.mark.parametrize(("n", "expected"), [(0, [1, 1]), (2, [3, 5]), (3, [-4, -7])])
def test_regions_take_values_from_around_them(n, expected):
    results = pbconv.load(EXAMPLES / "regions.mlir").run({"x": [1, 2], "n": n})
    assert (results["y"].tolist(), results["steps"]) == (expected, n)


def test_names_come_from_the_entry_function_and_then_from_locations():
    graph = decode_graph(pbconv.read_graph(EXAMPLES / "regions.mlir"))
    assert list(graph.nodes) == [
        "x",
        "n",
        "Const",
        "ones",
        "StatelessWhile",
        "is_large",
        "y",
        "steps",
    ]
    assert graph.nodes["ones"].device == "/cpu:0"
    assert {"v", "large"} < graph.functions["is_large"].body.nodes.keys()
    assert "more" in graph.functions["main_body"].body.nodes
    assert graph.producer == 1000


def test_an_executor_graph_becomes_tf1_control_flow():
    path = EXAMPLES / "executor.mlir"
    assert pbconv.load(path).run({"x": 3})["exit"] == 192
    assert nodes_of(path)["Enter"].attrs["parallel_iterations"] == 4
    assert not problems(path)


def test_another_function_can_be_the_graph():
    model = pbconv.load(EXAMPLES / "regions.mlir", signature="is_large")
    assert model.run({"v": [5, 6]})["large"]
    assert pbconv.load(EXAMPLES / "parts.mlir", signature="pool").spec("arg0").shape == (1, 4, 4, 3)
    with pytest.raises(PbconvError, match="no function 'nope'; it has store, pool"):
        pbconv.load(EXAMPLES / "parts.mlir", signature="nope")


def test_the_first_public_function_is_the_graph_and_may_call_itself():
    helper = f"func.func private @helper(%x: {F32}) -> {F32} {{ return %x : {F32} }}\n".encode()
    call = f"%0 = call @again(%x) : ({F32}) -> {F32}"
    graph = pbconv.read_graph(helper + function(call, f"return %0 : {F32}", name="again"))
    assert [node.op for node in graph.node] == ["Placeholder", "again"]
    assert [found.signature.name for found in graph.library.function] == ["helper", "again"]


def test_side_effects_keep_their_order():
    assert list(pbconv.load(EXAMPLES / "parts.mlir").run({"arg0": 2}).values()) == [4]


@pytest.mark.parametrize("mark", ["", "{_after = []}"])
def test_an_effect_that_no_result_needs_still_runs(mark):
    """The mark of pbconv's own order counts only on an op that has not been moved."""
    check = f'"tf.Assert"(%ok, %x) {mark} : (tensor<i1>, {F32}) -> () loc(callsite("a" at "b"))'
    model = pbconv.load(function(check, f"return %x : {F32}", args=f"%x: {F32}, %ok: tensor<i1>"))
    assert list(model.run({"arg0": 1, "arg1": True}).values()) == [1]
    with pytest.raises(PbconvError, match="Assert"):
        model.run({"arg0": 1, "arg1": False})


def test_names_with_ports_can_be_fed_and_fetched():
    names = 'tf.entry_function = {inputs = "a:1", outputs = "b:2,c,c"}'
    lines = f'%0 = "tf.Neg"(%x) : ({F32}) -> {F32}', f"return %0, %x, %x : {F32}, {F32}, {F32}"
    model = pbconv.load(function(*lines, results=f"{F32}, {F32}, {F32}", attrs=names))
    assert model.run({"a:1": 2}, ["b:2", "c"]) == {"b:2": -2, "c": 2}


def test_attrs_come_from_the_types():
    ints = "tensor<1xi32>"
    text = function(
        f'%v = "tf.VarHandleOp"() : () -> {HANDLE} loc("v")',
        f'%0 = "tf.DynamicStitch"(%i, %i, %x, %x) : ({ints}, {ints}, {F32}, {F32})',
        f'    -> {F32} loc("s")',
        f'%1:2 = "tf.IdentityN"(%i, %x) : ({ints}, {F32}) -> ({ints}, {F32}) loc("n")',
        f'%2 = "tf.TensorListReserve"(%i, %i) : ({ints}, {ints}) -> '
        'tensor<!tf_type.variant<tensor<?xf16>>> loc("l")',
        f"return %0 : {F32}",
        args=f"%x: {F32}, %i: {ints}",
    )
    attrs = {name: str(dict(node.attrs)) for name, node in nodes_of(text).items()}
    assert attrs["v"] == "{'dtype': float32, 'shape': []}"
    assert attrs["s"] == "{'N': 2, 'T': float32}"
    assert attrs["n"] == "{'T': (int32, float32)}"
    assert attrs["l"] == "{'element_dtype': float16, 'shape_type': int32}"


PROTO = b"tftensor$dtype: DT_QINT8 tensor_shape { dim { size: 2 } } int_val: -3".hex()


@pytest.mark.parametrize(
    ("literal", "declared", "expected"),
    [
        ("dense<[[1, -2], // a > b\n [0x10, 255]]>", "2x2xi8", [[1, -2], [16, -1]]),
        ("dense<18446744073709551615>", "2xui64", [2**64 - 1] * 2),
        ("dense<[1.5, 0xFF800000, 2.e1, 3]>", "4xf32", [1.5, -np.inf, 20, 3]),
        ("dense<-1.5>", "2xf16", [-1.5, -1.5]),
        ("dense<0x3FC0>", "2xbf16", [1.5, 1.5]),
        ("dense<2.0>", "2xf8E4M3FN", [2, 2]),
        ("dense<-3>", "2xi4", [-3, -3]),
        ('dense<"0x01000200">', "2xi16", [1, 2]),
        ('dense<"0x0100">', "3xi16", [1, 1, 1]),
        ('dense<"0x05">', "3xi1", [True, False, True]),
        ('dense<"0xFF">', "9xi1", [True] * 9),
        ("dense<[true, 0]>", "2xi1", [True, False]),
        ("dense<(1.0, -2.0)>", "2xcomplex<f64>", [1 - 2j, 1 - 2j]),
        (r'dense<["0x41", "\"]>,\0A"]>', "2x!tf_type.string", [b"0x41", b'"]>,\n']),
        ('dense<"a">', "2x!tf.string", [b"a", b"a"]),
        ("dense<>", "0xf32", []),
        ("dense<[[], []]>", "2x0xf32", [[], []]),
        ("sparse<[[0, 1], [1, 0]], [5, 6]>", "2x2xi32", [[0, 5], [6, 0]]),
        (f'#tf_type<tensor_proto : "0x{PROTO}">', "2x!tf_type.qint8", [-3, -3]),
        (f'opaque<"tf", "0x{PROTO}">', "2x!tf_type.qint8", [-3, -3]),
        ("dense_resource<blob>", "2xi8", [1, 2]),
    ],
)
def test_constants(literal, declared, expected):
    blobs = b'{-# dialect_resources: { builtin: { blob: "0x040000000102" } } #-}'
    assert constant(literal, f"tensor<{declared}>", blobs).array().tolist() == expected


def test_a_splat_is_not_expanded():
    assert constant("dense<1.0>", f"tensor<{10**15}xf32>").stored_values().tolist() == [1]


@pytest.mark.parametrize(
    ("literal", "declared", "message"),
    [
        ("dense<[1, 2, 3]>", "2xi32", "has 2 values, but 3 are given"),
        ("dense<[[1, 2, 3], [4, 5, 6]]>", "3x2xi32", "brackets"),
        ("dense<256>", "i8", "256 is no value of type int8"),
        ("dense<-1>", "ui8", "-1 is no value"),
        ("dense<1.5>", "i32", "1.5 is no value"),
        ("dense<nan>", "f32", "nan is no value"),
        ('dense<"0x010203">', "2xi16", "takes 4 bytes, but 3"),
        ("dense<1>", "?xi32", "not a type that a constant can have"),
        ("sparse<[[2]], [1]>", "2xi32", "indices do not fit"),
    ],
)
def test_bad_constants(literal, declared, message):
    with pytest.raises(PbconvError, match=f"<bytes>:2:28: .*{message}"):
        constant(literal, f"tensor<{declared}>")


@pytest.mark.parametrize("declared", ["tensor<2xf32>", "tensor<10xi8>"])
def test_elided_values_are_not_taken_for_any(declared):
    line = (
        f'%0 = "tf.Const"() {{value = dense_resource<__elided__> : {declared}}} : () -> {declared}'
    )
    text = function(line, f"return %0 : {declared}", args="", results=declared)
    assert problems(text) == [("elided", 2, 20)]
    with pytest.raises(PbconvError):
        pbconv.load(text).run({})


@pytest.mark.parametrize(
    ("line", "kind", "message"),
    [
        (f'%0 = "tfl.abs"(%x) : ({F32}) -> {F32}', UnsupportedError, "2:6: .* tfl.abs is not one"),
        (f"%0 = tosa.abs %x : {F32}", UnsupportedError, "2:6: .* tosa.abs is not one"),
        (f'%0 = "tf.Cast"(%x) : ({F32}) -> tensor<i7>', UnsupportedError, "no type like i7"),
        ("^bb0:\n^bb1:", UnsupportedError, "one block"),
        (f'%0 = "tf.Neg"(%y) : ({F32}) -> {F32}', PbconvError, "2:15: %y is not defined"),
        (f'%0:2 = "tf.Neg"(%x) : ({F32}) -> {F32}', PbconvError, "1 results, but 2 are named"),
        (f'%x = "tf.Neg"(%x) : ({F32}) -> {F32}', PbconvError, "%x is defined twice"),
        (f'%0 = "tf.Neg"(%x) ({F32}) -> {F32}', PbconvError, "2:20: expected '{', but found"),
        (f'%0 = "tf.Neg"(%x) : (!t) -> {F32}', PbconvError, "alias !t is not defined"),
    ],
)
def test_refusals_say_where_and_why(line, kind, message):
    with pytest.raises(kind, match=message) as caught:
        pbconv.read_graph(function(line, f"return %0 : {F32}"))
    assert type(caught.value) is kind


def test_check_takes_every_part_and_points_into_the_file():
    bad_attr = f'%0 = "tf.LeakyRelu"(%x) {{alpha = "a"}} : ({F32}) -> {F32}'
    wrong_use = f'%0 = "tf.Neg"(%x) : (tensor<2xf32>) -> {F32}'
    wrong_result = f'%0 = "tf.Fill"(%s, %x) : (tensor<2xi32>, {F32}) -> {F32}'
    end = f"return %0 : {F32}"
    two = f"%s: tensor<2xi32>, %x: {F32}"
    parts = [
        function(bad_attr, end),
        function("%0 = ?"),
        function(f"return %x : {F32}") + function(wrong_result, end, args=two, name="uncalled"),
        function(wrong_use, end),
    ]
    for line_end in (b"\n", b"\r\n"):
        assert problems(b"// -----\n".join(parts).replace(b"\n", line_end)) == [
            ("attr-type", 2, 26),
            ("syntax", 7, 6),
            ("declared-type", 14, 6),
            ("declared-type", 19, 15),
        ]


def test_a_declared_shape_must_agree_with_inference():
    (found,) = (p for p in pbconv.check(EXAMPLES / "parts.mlir") if p.severity == "error")
    assert (found.code, found.line, found.column) == ("declared-type", 19, 8)
    assert found.message.endswith("make it a tensor<1x2x2x3xf32>")


def test_a_comment_of_text_format_is_no_alias():
    assert list(nodes_of(b'#a = 1\nnode { name: "x" op: "NoOp" }')) == ["x"]


@pytest.mark.parametrize(
    "text",
    [
        b"#a = " + b"[" * 10**4,
        b"!a = " + b"tensor<" * 10**4,
        b"!a = " + b"(" * 10**4,
        b"module {" * 10**4,
        b"#a = loc(" + b'"a"(' * 10**4,
        b"module { " + b"tf_executor.island wraps " * 10**4,
        b"#a0 = []\n" + b"".join(b"#a%d = [#a%d]\n" % (n + 1, n) for n in range(200)),
    ],
    ids=range(7),
)
def test_nesting_is_bounded(text):
    with pytest.raises(LimitError, match="nested"):
        pbconv.read_graph(text)


def test_aliases_cannot_multiply_without_end():
    lines = (b"#a%d = [#a%d, #a%d]\n" % (n + 1, n, n) for n in range(60))
    with pytest.raises(PbconvError, match="times the text's size"):
        pbconv.read_graph(b"#a0 = 1\n" + b"".join(lines))


def test_mutated_modules_are_read_or_refused():
    assert fuzz_mlir.fuzz(200, seed=0) > 20


def test_regions_cannot_multiply_their_arguments_without_end():
    values = [f'%{n} = "tf.Neg"(%x) : ({F32}) -> {F32}' for n in range(30)]
    regions = ", ".join(f'{{ "tf.Yield"(%{n}) : ({F32}) -> () }}' for n in range(30))
    text = function(*values, f'"tf.CaseRegion"(%x) ({regions}) : ({F32}) -> {F32}', "return")
    with pytest.raises(LimitError, match="too many values"):
        pbconv.read_graph(text, limits=pbconv.Limits(inlined_nodes=1000))


def test_convert_goes_both_ways(tmp_path):
    text, module = str(tmp_path / "g.pbtxt"), str(tmp_path / "g.mlir")
    for words in (
        ["convert", str(EXAMPLES / "regions.mlir"), text, "--signature", "is_large"],
        ["convert", text, module],
    ):
        assert CliRunner().invoke(main, words).exit_code == 0
    assert pbconv.load(module).run({"v": [5, 6]})["large"]
    assert CliRunner().invoke(main, ["convert", text, "-", "--signature", "f"]).exit_code == 2
