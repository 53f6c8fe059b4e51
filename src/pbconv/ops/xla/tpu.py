"""The wrappers around a TPU computation. With one replica, what they wrap is an ordinary graph."""

from __future__ import annotations

import numpy as np

from pbconv.base.dtypes import Array
from pbconv.base.errors import UnsupportedError
from pbconv.base.shapes import Shape
from pbconv.kernel.facts import Fact
from pbconv.kernel.registry import op
from pbconv.kernel.rules import scalar

_PLACEMENT = """
    num_cores_per_replica topology use_tpu device_assignment computation_shape host_compute_core
    padding_map step_marker_location allow_soft_placement use_spmd_for_xla_partitioning
    use_shardy_partitioner tpu_compile_options_proto
"""
_SETUP = """
    embedding_config tpu_embedding_config is_global_init enable_whole_mesh_compilations
    compilation_failure_closes_chips tpu_cancellation_closes_chips
"""


def _check_single(replicas: int) -> None:
    if replicas != 1:
        raise UnsupportedError(f"this TPU computation has {replicas} replicas; export it with one")


def _only_input(inputs: list[Fact]) -> Fact:
    _check_single(len(inputs))
    return inputs[0]


@op("TPUReplicatedInput", shape=_only_input, ignores=["is_mirrored_variable", "index", "is_packed"])
def replicated_input(inputs: list[Array]) -> Array:
    _check_single(len(inputs))
    return inputs[0]


def _only_output(x: Fact, *, num_replicas: int) -> Fact:
    _check_single(num_replicas)
    return x


@op("TPUReplicatedOutput", shape=_only_output)
def replicated_output(x: Array, *, num_replicas: int) -> list[Array]:
    _check_single(num_replicas)
    return [x]


@op("TPUReplicateMetadata", shape=scalar, ignores=_PLACEMENT.split())
@op("ShutdownDistributedTPU", shape=scalar)
def replicate(*, num_replicas: int = 1) -> None:
    _check_single(num_replicas)


def _summed(x: Shape, groups: Array) -> Shape:
    _check_single(groups.size)
    return x


@op("CrossReplicaSum", shape=_summed)
def cross_replica_sum(x: Array, groups: Array) -> Array:
    return x


@op("TPUCompilationResult", shape=scalar)
@op("ConfigureDistributedTPU", shape=scalar, ignores=_SETUP.split())
def empty_message() -> Array:
    return np.array(b"", object)


def _one_core() -> Shape:
    return (1,)


@op("TPUOrdinalSelector", shape=_one_core)
def first_core() -> Array:
    return np.zeros(1, np.int32)
