"""One operator on an emulated device: its results are allocated now and computed when the stream gets to it."""

import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import torch

from ascendbench.cann.socs import family_of
from ascendbench.emulator.arithmetic import FlakyCompute, host_kernel, is_product, modelled_seconds
from ascendbench.emulator.conversions import Core, saturate
from ascendbench.emulator.launcher import Launcher
from ascendbench.emulator.memory_views import Span
from ascendbench.emulator.torch_private import out_arguments

# Their shapes or values depend on data or on the host's random state, so the host waits for them.
_WAITING_TAGS = {torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output, torch.Tag.nondeterministic_seeded}
_TAKES_HOST_INDICES = ("index", "index_put", "index_put_", "_index_put_impl_", "_unsafe_index")
_ONLY_SELECTS = ("where", "masked_fill", "masked_fill_")


class _Layout(NamedTuple):
    dtype: torch.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class _Plan(NamedTuple):
    results: Any
    """The operator's result, with a _Layout for each new tensor and a position for each of the arguments."""
    shapes: tuple[torch.Size, ...]
    """The shapes of the tensor arguments after the call, which resizes `out` tensors."""
    seconds: float


def _map(function: Callable[[Any], Any], value: Any) -> Any:
    if type(value) in (tuple, list):
        return tuple(_map(function, item) for item in value)
    return function(value)


def _leaves(value: Any) -> Iterator[Any]:
    if type(value) in (tuple, list):
        for item in value:
            yield from _leaves(item)
    else:
        yield value


def _tensors(value: Any) -> list[torch.Tensor]:
    return [leaf for leaf in _leaves(value) if isinstance(leaf, torch.Tensor)]


def _describe(value: Any) -> Any:
    """Gives an argument as a key for the cache of plans.

    A constant comes with its type, since 1, 1.0 and True are equal keys that promote differently.
    """
    if isinstance(value, torch.Tensor):
        return _Layout(value.dtype, tuple(value.shape), value.stride())
    return _Constant(type(value), torch.device("meta") if isinstance(value, torch.device) else value)


class _Constant(NamedTuple):
    kind: type
    value: Any


def _meta_tensor(value: _Layout | _Constant) -> Any:
    if isinstance(value, _Constant):
        return value.value
    return torch.empty_strided(value.shape, value.strides, dtype=value.dtype, device="meta")


def _detach(value: Any) -> Any:
    """Gives what queued work may keep of an argument: a copy of a host tensor, and only the place of a device's."""
    if isinstance(value, torch.Tensor):
        return value.detach().clone() if value.is_cpu else Span.of(value)
    return torch.device("cpu") if isinstance(value, torch.device) else value


def _on_host(value: Any) -> Any:
    return value.view() if isinstance(value, Span) else value


class Kernel:
    """The emulated kernel of one operator. torch's dispatcher calls it with the operator's arguments."""

    def __init__(self, operator: Any, launcher: Launcher, settings: Mapping[str, str]) -> None:
        self._name: str = operator.overloadpacket.__name__
        family = family_of(settings["soc"])
        self._compute = host_kernel(self._name, operator, "float32" in family.products)
        self._lacks = {getattr(torch, name) for name in family.lacks}
        is_arithmetic = is_product(self._name) or torch.Tag.pointwise in operator.tags
        self._can_overflow = is_arithmetic and self._name not in _ONLY_SELECTS
        self._waits = not _WAITING_TAGS.isdisjoint(operator.tags)
        self._operator = operator
        self._flaky_compute = FlakyCompute(settings) if is_product(self._name) else None
        self._launcher = launcher
        self._settings = settings
        self._plan = functools.lru_cache(256)(self._make_plan)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Allocates the results, queues the work that fills them, and gives them."""
        names, values = tuple(kwargs), (*args, *kwargs.values())
        tensors = _tensors(values)
        device = self._device_of(values, tensors)
        self._check_dtypes([*(tensor.dtype for tensor in tensors), kwargs.get("dtype")])
        plan = None if self._waits else self._plan(names, _map(_describe, values))
        if plan is None:
            return self._run_now(device, names, values)

        for tensor, shape in zip(tensors, plan.shapes, strict=True):
            if tensor.shape != shape:
                tensor.resize_(shape)

        def allocate(result: _Layout | int | None) -> torch.Tensor | None:
            if isinstance(result, _Layout):
                return torch.empty(result.shape, dtype=result.dtype, device=device)
            return None if result is None else tensors[result]

        results = _map(allocate, plan.results)
        operands = _map(_detach, values)
        kinds = zip(_leaves(results), _leaves(plan.results), strict=True)
        targets = [Span.of(result) if isinstance(kind, _Layout) else None for result, kind in kinds]

        def work(core: Core) -> None:
            computed = self._call(names, _map(_on_host, operands))
            for target, result in zip(targets, _leaves(computed), strict=True):
                if core.saturates and self._can_overflow and result is not None:
                    saturate(result)
                if self._flaky_compute and result is not None and result.numel():
                    self._flaky_compute.maybe_disturb(result, core.device)
                if target is not None and result is not None and result.numel():
                    target.view().copy_(result)

        self._launcher.launch(device, work, plan.seconds)
        return results

    def _call(self, names: tuple[str, ...], values: tuple[Any, ...]) -> Any:
        split = len(values) - len(names)
        return self._compute(*values[:split], **dict(zip(names, values[split:], strict=True)))

    def _check_dtypes(self, dtypes: list[torch.dtype | None]) -> None:
        lacking = self._lacks.intersection(dtypes)
        if lacking:
            raise RuntimeError(
                f"{self._name} failed with 161002: EZ1001: {lacking.pop()} is not in the dtype support list of "
                f"{self._settings['soc']}"
            )

    def _device_of(self, values: tuple[Any, ...], tensors: list[torch.Tensor]) -> torch.device:
        exempt = self._name in _TAKES_HOST_INDICES
        devices = {tensor.device for tensor in tensors if not (tensor.is_cpu and (exempt or tensor.dim() == 0))}
        if len(devices) > 1:
            found = " and ".join(sorted(map(str, devices)))
            raise RuntimeError(f"Expected all tensors to be on the same device, but {self._name} got {found}")
        device = next((value for value in values if isinstance(value, torch.device)), None) or devices.pop()
        if device.index is None:
            return torch.device("npu", torch.get_device_module("npu").current_device())
        return device

    def _seconds(self, names: tuple[str, ...], values: tuple[Any, ...], results: Any) -> float:
        args = values[: len(values) - len(names)]
        return modelled_seconds(self._name, args, _tensors(args), _tensors(results), self._settings)

    def _make_plan(self, names: tuple[str, ...], described: tuple[Any, ...]) -> _Plan | None:
        """Tries the operator on meta tensors. None if that fails: running it gives the result or the true error."""
        values = _map(_meta_tensor, described)
        try:
            results = self._call(names, values)
        except Exception:
            return None
        if not all(leaf is None or isinstance(leaf, torch.Tensor) for leaf in _leaves(results)):
            return None
        tensors = _tensors(values)
        positions = {id(tensor): position for position, tensor in enumerate(tensors)}
        layouts = _map(lambda leaf: None if leaf is None else positions.get(id(leaf), _describe(leaf)), results)
        return _Plan(layouts, tuple(tensor.shape for tensor in tensors), self._seconds(names, values, results))

    def _run_now(self, device: torch.device, names: tuple[str, ...], values: tuple[Any, ...]) -> Any:
        """Waits for the stream and computes at once, for an operator whose results cannot be planned."""
        torch.get_device_module("npu").current_stream(device).synchronize()
        views = _map(_on_host, _map(_detach, values))
        outs = out_arguments(self._operator)
        first = len(values) - len(names)
        # A view cannot be resized, so `out` tensors are computed apart and copied in.
        keywords = zip(names, views[first:], strict=True)
        views = (*views[:first], *(_map(torch.clone, view) if name in outs else view for name, view in keywords))
        results = self._call(names, views)
        self._launcher.launch(device, lambda _: None, self._seconds(names, views, results))
        originals = {id(view): tensor for view, tensor in zip(_tensors(views), _tensors(values), strict=True)}

        def to_device(result: Any) -> Any:
            if not isinstance(result, torch.Tensor):
                return result
            target = originals.get(id(result))
            if target is None:
                target = torch.empty(result.shape, dtype=result.dtype, device=device)
            elif target.shape != result.shape:
                target.resize_(result.shape)
            if target.data_ptr() != result.data_ptr():
                Span.of(target).view().copy_(result)
            return target

        return _map(to_device, results)
