"""The three ways of running a built-in model, each as a function from an array on the host to another."""

import contextlib
import copy
import functools
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pytest
import torch

from ascendbench.dtypes import to_array
from ascendbench.inference import AclInference, convert, error_of, export_onnx, has_atc, tolerance_for
from ascendbench.inference.conversion import detect_soc
from ascendbench.results.model import counted
from ascendbench.runtime import has_pyacl
from ascendbench.testing import Device, by_level, extra_time, require

from .networks import NETWORKS, module_of

Array = np.ndarray[Any, Any]
Engine = Callable[[Array], Array]

BINDINGS: dict[str, Any] = {"acl": "ctypes", "pyacl": "pyacl"}
OFFLINE_ENGINES = [pytest.param(name, marks=[pytest.mark.cann, pytest.mark.software]) for name in BINDINGS]
ENGINES = [*OFFLINE_ENGINES, "torch"]
BATCHES = by_level(quick=(1, 4), standard=(1, 16), full=(1, 8, 32))
PRECISION_MODES = {"float16": "fp16", "float32": "origin", "bfloat16": "mixed_bfloat16"}
CONVERSION_SECONDS = 3600
CONVERSIONS_AT_ONCE = by_level(quick=5, standard=3)  # the large models take much of the host's memory
_CONVERTED: dict[tuple[str, str], Future[Path]] = {}


def require_engine(engine: str, converts: bool = True) -> None:
    """Skips the check if this CANN lacks the engine, or lacks atc while the check `converts` a model."""
    if engine == "pyacl" and not has_pyacl():
        pytest.skip("this CANN install has no pyACL")
    if engine in BINDINGS and converts and not has_atc():
        pytest.skip("this CANN install has no atc")


def convert_side_by_side(models: Sequence[tuple[str, str]]) -> None:
    """Converts those of the (network, dtype) pairs that this process has not converted yet. Each takes atc a minute.

    It returns only when all have ended, so that none disturbs a timing. `offline_model` raises a failure.
    """
    models = [each for each in models if each not in _CONVERTED]
    if not models or not has_atc():
        return
    with (
        extra_time(CONVERSION_SECONDS, f"atc to convert {counted(len(models), 'model')}"),
        tempfile.TemporaryDirectory() as folder,
        ThreadPoolExecutor(CONVERSIONS_AT_ONCE) as pool,
    ):
        for network, dtype in models:
            path = Path(folder, f"{network}.onnx")
            if not path.exists():  # torch's exporter cannot run in several threads
                export_onnx(module_of(network), {"x": NETWORKS[network].inputs(2)}, path, variable={"x": [0]})
            options: dict[str, Any] = {"soc": detect_soc(), "batch_sizes": BATCHES, "precision": PRECISION_MODES[dtype]}
            _CONVERTED[network, dtype] = pool.submit(convert, path, **options)


def offline_model(network: str, dtype: str) -> Path:
    """Returns a built-in model as an offline model, with a gear for each of `BATCHES`."""
    convert_side_by_side([(network, dtype)])
    return _CONVERTED[network, dtype].result()


@contextlib.contextmanager
def running(device: Device, engine: str, network: str, dtype: str) -> Iterator[Engine]:
    """Loads a built-in model on the device, and yields a function that runs it once."""
    require(device, f"matmul:{dtype}")
    require_engine(engine)
    if engine in BINDINGS:
        with AclInference(offline_model(network, dtype), device.process_index, binding=BINDINGS[engine]) as session:
            yield lambda array: session(array)[0]
        return
    if dtype == "float32":
        device.backend.use_full_float32()
    module = copy.deepcopy(module_of(network)).to(getattr(torch, dtype)).to(device)

    def eager(array: Array) -> Array:
        x = torch.from_numpy(array)
        return to_array(module((x.to(getattr(torch, dtype)) if x.is_floating_point() else x).to(device)))

    yield eager


@functools.cache
def case(network: str, batch: int, seed: int = 0) -> tuple[Array, Array]:
    """Returns seeded inputs, and the outputs that the model gives for them in float64 on the host."""
    x = NETWORKS[network].inputs(batch, seed)
    with extra_time(CONVERSION_SECONDS):
        return x.numpy(), copy.deepcopy(module_of(network)).double()(x.double() if x.is_floating_point() else x).numpy()


def assert_accurate(result: Array, expected: Array, dtype: str) -> None:
    """Fails unless the result is within the tolerance of a model that computes in `dtype`."""
    error, tolerance = error_of(result, expected), tolerance_for(PRECISION_MODES[dtype], result.dtype.name)
    assert error.relative <= tolerance, (
        f"the output is off by {error.relative:.2g} of its largest value, and {dtype} allows {tolerance:g} "
        f"(cosine {error.cosine:.6f})"
    )
