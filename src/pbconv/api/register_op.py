"""`register_op`: a user's kernel for an op, whether or not pbconv has one."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from pbconv.base import dtypes
from pbconv.base.dtypes import Array, DType
from pbconv.base.errors import PbconvError
from pbconv.graph import Node, Tensor
from pbconv.graph.attrs import read_only
from pbconv.graph.subgraph import FEEDABLE
from pbconv.kernel import registry
from pbconv.kernel.parameters import plain_attr
from pbconv.runtime.feeds import to_tensor
from pbconv.schema import opdefs
from pbconv.schema.internal_ops import INTERNAL_OPS

Kernel = TypeVar("Kernel", bound=Callable[..., Any])


_WIRING = FEEDABLE | registry.CONTROL_FLOW | {"Const", "Identity", "IdentityN", "NoOp", "LoopCond"}


def _why_fixed(name: str) -> str | None:
    """Why no function of arrays can stand for the op, if so."""
    if name in _WIRING or name in INTERNAL_OPS or name == "_Arg":
        return "it is part of the graph's structure, not a computation"
    if registry.builtin(name):
        args = opdefs.get(name).inputs + opdefs.get(name).outputs
        if any(arg.is_ref or (arg.dtype and arg.dtype.kind == "handle") for arg in args):
            return "it takes or gives a variable, table or list, and a kernel gets only arrays"
    return None


def register_op(name: str, outputs: Mapping[str, str] | None = None) -> Callable[[Kernel], Kernel]:
    """A decorator that makes a function the kernel of op `name`, in models loaded afterwards.

    The function takes the inputs as arrays, and the attrs that it names as keyword-only
    parameters. It returns an array, or a sequence of them if the op has several outputs.

    outputs: only for an op that TensorFlow does not have. The name of each output, with its type
        (`"float32"`) or the attr that holds its type (`"T"`).
    """
    if not isinstance(name, str):
        raise PbconvError('register_op takes the name of the op: @register_op("ZeroOut", ...)')
    if why := _why_fixed(name):
        raise PbconvError(f"{name} cannot be replaced: {why}")
    if name in opdefs.names():
        if outputs is not None:
            raise PbconvError(f"TensorFlow defines the outputs of {name}, so leave `outputs` out")
    elif not isinstance(outputs, Mapping) or not all(isinstance(t, str) for t in outputs.values()):
        raise PbconvError(
            f"TensorFlow has no op {name}, so give the names and types of its outputs, "
            'as in outputs={"y": "float32"}'
        )

    def register(function: Kernel) -> Kernel:
        # This also imports pbconv's own kernel, which would otherwise replace this one later.
        registry.USER_OPS[name] = registry.builtin(name)
        kernel = _adapted(function)
        if outputs is not None:
            args = tuple(
                opdefs.Arg(key, dtypes.BY_NAME.get(kind), "" if kind in dtypes.BY_NAME else kind)
                for key, kind in outputs.items()
            )
            opdefs.define(opdefs.OpDef(name, outputs=args, is_open=True))
        registry.op(name, shape=lambda: None)(kernel)
        return function

    return register


def _adapted(function: Callable[..., Any]) -> Callable[..., Any]:
    """The user's function neither sees pbconv's own types nor can spoil its arrays."""
    parameters = inspect.signature(function).parameters.values()
    keywords = {found.name for found in parameters if found.kind is found.KEYWORD_ONLY}
    takes_all = any(found.kind is found.VAR_KEYWORD for found in parameters)

    def kernel(*inputs: Array, node: Node) -> Any:
        attrs = {
            key: _plain(value)
            for key, value in node.attrs.items()
            if key in keywords or (takes_all and not key.startswith("_"))
        }
        arrays = [list(map(read_only, x)) if isinstance(x, list) else read_only(x) for x in inputs]
        result = function(*arrays, **attrs)
        if opdefs.get(node.op).gives_one:
            return _checked([result], node)[0]
        return _checked(result if node.dtypes else (), node)

    return kernel


def _plain(value: Any) -> Any:
    if type(value) is tuple:
        return tuple(map(_plain, value))
    if isinstance(value, Tensor):
        return value.array()
    return value.numpy if isinstance(value, DType) else plain_attr(value)


def _checked(results: Any, node: Node) -> list[Array]:
    types = node.dtypes or ()
    if not isinstance(results, list | tuple) or len(results) != len(types):
        raise PbconvError(f"the kernel must return a list or tuple of {len(types)} arrays")
    args, arrays = opdefs.spread(opdefs.get(node.op).outputs, node.attrs), []
    for arg, result, dtype in zip(args, results, types):
        if dtype is None:
            raise PbconvError(f"{arg.type_attr!r} is neither a type nor a type attr of the node")
        try:
            arrays.append(to_tensor(result, arg.name, dtype, None))
        except PbconvError as error:
            raise PbconvError(f"the kernel's output {str(error).removeprefix('input ')}") from None
    return arrays
