"""`export` of several signatures into one file, which holds each weight once."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pbconv.api import packaging
from pbconv.api.freeze import frozen_part
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError, UnsupportedError, printable
from pbconv.exporters.program import Options, Program, Refused
from pbconv.exporters.refusals import explained
from pbconv.exporters.saved_model import Interface
from pbconv.formats.drafts import draft_folder
from pbconv.formats.files import PathLike
from pbconv.graph import Ref
from pbconv.graph.order import reachable
from pbconv.kernel.state import resource_key
from pbconv.loading.opening import Opened, Signature
from pbconv.model.parts import Part, part_of
from pbconv.passes import unread_writes
from pbconv.passes.simplify.flatten import flatten
from pbconv.rewrite.passes import Rewriter
from pbconv.schema.releases import Release
from pbconv.verify.runtimes import RuntimeModel
from pbconv.verify.verifier import Verification, verify

_MOST_SECONDS = 600
Named = Mapping[str, Any] | None


def check_options(to: str, **flags: object) -> None:
    """`flags` are the options that go with one signature only."""
    if to not in ("tflite", "saved-model"):
        raise PbconvError(
            f"only tflite and saved-model hold several signatures, and not {to}; "
            "export each to a file of its own"
        )
    for flag, value in flags.items():
        if value:
            raise PbconvError(f"--{flag.replace('_', '-')} goes with one --signature, not several")


def _signature(opened: Opened) -> Signature:
    assert opened.signature
    return opened.signature


class Signatures:
    """A name in `bind`, `input_shapes` or `feeds` is for each signature that has such an input."""

    def __init__(
        self, each: Sequence[Opened], bind: Named, input_shapes: Named, feeds: Named
    ) -> None:
        self._opened = {_signature(opened).key: opened for opened in each}
        self._bind, self._input_shapes, self._feeds = bind, input_shapes, feeds
        known = sorted({name for opened in each for name in opened.inputs()})
        for name in (*(bind or ()), *(input_shapes or ()), *(feeds or ())):
            if name not in known:
                raise PbconvError(
                    printable(f"with several signatures, name one of {known}, and not {name!r}")
                )
        self.parts: dict[str, Part] = {}
        for key, opened in self._opened.items():
            with _naming(key):
                own = self._own(key, bind), self._own(key, input_shapes)
                self.parts[key] = frozen_part(opened, bind=own[0], input_shapes=own[1])
        if any(part.changes["drop_unread_writes"] for part in self.parts.values()):
            self._refuse_shared_state()

    def _refuse_shared_state(self) -> None:
        """Freezing drops a write that its own signature does not read, but another one may."""
        functions = {}
        for key, opened in self._opened.items():
            part = part_of(opened, bind=self._own(key, self._bind), keep_optional=False)
            rewriter = Rewriter(part.function, part.survey.functions, keep=part.end_nodes)
            rewriter.run(flatten())
            functions[key] = rewriter.function
        readers = {x: key for key, f in functions.items() for x in unread_writes.read_variables(f)}
        for key, function in functions.items():
            for variable in unread_writes.writes(function).values():
                if reader := readers.get(resource_key(variable)):
                    message = f"signature {key} changes variable {variable.name}, which {reader}"
                    raise UnsupportedError(
                        f"{printable(message)} reads, and a frozen graph cannot do that; "
                        "export each to a file of its own, with --expose-state"
                    )

    def _own(self, key: str, given: Named) -> dict[str, Any]:
        return {name: x for name, x in (given or {}).items() if name in self._opened[key].inputs()}

    def write_tflite(
        self,
        path: PathLike,
        options: Options,
        is_verified: bool,
        prepare: Callable[[Part], Program],
    ) -> tuple[dict[str, Verification], str]:
        """Also gives the oldest runtime. The exact file is verified before a lossy one."""
        from pbconv.exporters.tflite.backend import write_signatures

        programs, found = {}, {}
        for key, part in self.parts.items():
            with _naming(key, part):
                programs[key] = prepare(part)
        exact = dataclasses.replace(options, weights=None)
        with draft_folder(path) as draft:
            for step in dict.fromkeys([exact, options] if is_verified else [options]):
                try:
                    version = write_signatures(list(programs.values()), draft, step)
                except Refused:  # Find whose node it is.
                    for key, program in programs.items():
                        with _naming(key, self.parts[key]):
                            write_signatures([program], draft, step)
                    raise
                for key in self.parts if is_verified else ():
                    with _naming(key):
                        found[key] = self._verified_in_litert(key, draft, bool(step.weights))
        return found, version

    def _verified_in_litert(self, key: str, draft: Path, is_lossy: bool) -> Verification:
        part = self.parts[key]
        names = [end.name for end in part.outputs]
        with RuntimeModel(draft, "tflite", key) as model:

            def run(feeds: Mapping[str, Array]) -> list[Array]:
                results = model.run([feeds[name] for name in sorted(feeds)], _MOST_SECONDS)
                return list(map(dict(zip(sorted(names), results)).__getitem__, names))

            feeds, tolerance = self._own(key, self._feeds), math.inf if is_lossy else None
            return verify(part, run, feeds, tolerance=tolerance, what="the exported model")

    def write_saved_model(
        self, path: PathLike, is_verified: bool, release: Release | None
    ) -> dict[str, Verification]:
        """All are frozen as one graph, so that they share its constants."""
        whole = self._whole()
        interfaces = {key: self._interface(key, whole) for key in self.parts}
        found = {}
        with packaging.drafted_saved_model(whole, path, release, interfaces) as draft:
            for key, part in self.parts.items() if is_verified else ():
                with _naming(key):
                    feeds = self._own(key, self._feeds)
                    found[key] = packaging.verified_saved_model(part, draft, feeds, key)
        return found

    def _whole(self) -> Part:
        """Its inputs and outputs are named as their tensors are in the original."""
        signatures = list(map(_signature, self._opened.values()))
        first, *_ = self._opened.values()
        if not all(signature.key in first.signatures for signature in signatures):
            raise UnsupportedError("a SavedModel takes a traced function only as its one signature")

        def by_tensor(given: Named) -> dict[str, Any]:
            pairs = [pair for signature in signatures for pair in signature.inputs.items()]
            return {tensor: given[name] for name, tensor in pairs if given and name in given}

        def tensors(side: Callable[[Part], Sequence[Any]]) -> list[str]:
            return list({end.old: None for part in self.parts.values() for end in side(part)})

        return frozen_part(
            dataclasses.replace(first, signature=None),
            inputs=tensors(lambda part: part.inputs),
            outputs=tensors(lambda part: part.outputs),
            bind=by_tensor(self._bind),
            input_shapes=by_tensor(self._input_shapes),
        )

    def _interface(self, key: str, whole: Part) -> Interface:
        part = self.parts[key]
        fed, fetched = (
            {end.old: end.new for end in ends} for ends in (whole.inputs, whole.outputs)
        )
        inputs = {end.name: fed[end.old] for end in part.inputs}
        outputs = {end.name: fetched[end.old] for end in part.outputs}
        cut = {Ref.parse(old).node for old in (*part.bound, *(end.old for end in part.inputs))}
        ends = [Ref.parse(end.old).node for end in part.outputs]
        nodes = part.survey.opened.graph.nodes
        computed = reachable(ends, lambda name: () if name in cut else nodes[name].sources()) - cut
        if clashes := [old for old in (*fed, *whole.bound) if Ref.parse(old).node in computed]:
            raise UnsupportedError(
                printable(f"signature {key} computes {clashes[0]}, which another one feeds; ")
                + "export each to a SavedModel of its own"
            )
        return Interface(inputs, outputs, packaging.keys_and_method(part)[1])


@contextmanager
def _naming(key: str, part: Part | None = None) -> Iterator[None]:
    """Say which signature an error is about. `part` is for TensorFlow Lite's refusals."""
    try:
        yield
    except PbconvError as error:
        if isinstance(error, Refused) and part:
            names = {end.new: end.name for end in (*part.outputs, *part.inputs)}
            error = explained("TensorFlow Lite", error.refusals, part.function, names)
        kind = UnsupportedError if isinstance(error, UnsupportedError) else PbconvError
        raise kind(f"signature {printable(key)}: {error}") from None
