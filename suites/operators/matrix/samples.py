"""OpInfo's samples, and how each case of the matrix calls an operator with one.

`results/cells/script.py` writes the same steps as a script. Only the sweep's own process may import this file, since
importing OpInfo changes torch's global settings.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.testing._internal.common_methods_invocations import op_db
from torch.testing._internal.opinfo.core import BinaryUfuncInfo, ReductionOpInfo, UnaryUfuncInfo
from torch.utils._python_dispatch import TorchDispatchMode

from ...nested import leaves
from .groups import COMMON, group_of

_SPECIAL_VALUES = (torch.nan, torch.inf, -torch.inf)


def operators_in(group: str) -> list[Any]:
    """Gives the OpInfo of each operator in a group, but for those that promise no values, such as `empty`."""
    by_name = {info.full_name: info for info in reversed(op_db) if not info.has_nondeterministic_output}
    return [info for name, info in sorted(by_name.items()) if group_of(name) == group]


def cases_of(info: Any, dtype: torch.dtype, has_graphs: bool) -> list[str]:
    """Gives the cases that apply to an operator. There are none if the host cannot compute it in this dtype."""
    if dtype not in info.supported_dtypes("cpu"):
        return []
    is_elementwise = isinstance(info, UnaryUfuncInfo | BinaryUfuncInfo)
    applies = {
        "contiguous": True,
        "strided": True,
        "empty": True,
        "special": dtype.is_floating_point and (is_elementwise or isinstance(info, ReductionOpInfo)),
        "backward": dtype.is_floating_point and dtype in info.supported_backward_dtypes("cpu"),
        # Other operators may wait for the device, which no graph can hold.
        "graph": has_graphs and (is_elementwise or info.full_name in COMMON["products"]),
    }
    return [case for case, is_wanted in applies.items() if is_wanted]


def arguments_of(sample: Any) -> list[Any]:
    """Gives a sample's arguments as a flat list."""
    return list(leaves([sample.input, sample.args, sample.kwargs]))


def _tensors_of(sample: Any) -> list[Tensor]:
    return [each for each in arguments_of(sample) if isinstance(each, Tensor)]


@functools.lru_cache(2)
def _all_samples(operator: str, dtype: torch.dtype, requires_grad: bool) -> list[Any]:
    info = next(each for each in op_db if each.full_name == operator)
    torch.manual_seed(0)
    return list(info.sample_inputs("cpu", dtype, requires_grad=requires_grad))


def _suits(sample: Any, case: str) -> bool:
    tensors = _tensors_of(sample)
    if not tensors:
        return case == "contiguous" and "device" in sample.kwargs  # without either, the device would do nothing
    if any(tensor.layout != torch.strided for tensor in tensors):
        return case == "contiguous"
    if case == "special":
        return isinstance(sample.input, Tensor) and sample.input.numel() > len(_SPECIAL_VALUES)
    return (case == "empty") == any(tensor.numel() == 0 for tensor in tensors)


def chosen_samples(info: Any, dtype: torch.dtype, case: str, most: int) -> dict[int, Any]:
    """Gives samples under their numbers. They are spread over OpInfo's list, whose first ones are often scalars."""
    samples = _all_samples(info.full_name, dtype, case == "backward")
    numbers = [number for number, sample in enumerate(samples) if _suits(sample, case)]
    places = sorted({(2 * step + 1) * len(numbers) // (2 * most) for step in range(most)}) if numbers else []
    return {numbers[place]: samples[numbers[place]] for place in places}


def place(sample: Any, case: str, device: str, widen: torch.dtype | None = None) -> Any:
    """Gives a copy of a sample on a device. What has the dtype `widen` becomes float64."""

    def move(value: Any) -> Any:
        if isinstance(value, torch.dtype):
            return torch.float64 if value == widen else value
        tensor = value.detach().to(move(value.dtype), copy=True)
        if case == "special" and value is sample.input:
            tensor = tensor.contiguous()
            tensor.view(-1)[: len(_SPECIAL_VALUES)] = torch.tensor(_SPECIAL_VALUES)
        if case == "strided":
            return torch.stack([torch.zeros_like(tensor), tensor], -1).to(device)[..., 1]
        return tensor.to(device).requires_grad_(value.requires_grad)

    placed = sample.transform(move)
    if "device" in placed.kwargs:
        placed.kwargs["device"] = device
    return placed


def call(info: Any, sample: Any, case: str) -> Any:
    """Calls the operator. In the case `backward` it gives the gradients of the inputs."""
    result = info(sample.input, *sample.args, **sample.kwargs)
    if case != "backward":
        return result
    # For a result that is not unique, such as singular vectors, OpInfo gives a function of it that is.
    outputs = [each for each in leaves(sample.output_process_fn_grad(result)) if getattr(each, "requires_grad", False)]
    # Equal weights would make some gradients 0 whatever the operator does, as that of softmax.
    weights = [(torch.arange(each.numel()) % 4 + 1).view(each.shape).to(each.dtype).to(each.device) for each in outputs]
    inputs = [each for each in _tensors_of(sample) if each.requires_grad]
    return torch.autograd.grad(outputs, inputs, weights, allow_unused=True)


def on_host(result: Any) -> list[Tensor]:
    """Gives the numbers in a result as dense, real tensors on the host."""
    tensors = []
    for leaf in leaves(result):
        if isinstance(leaf, Tensor | int | float | complex):
            tensor = torch.as_tensor(leaf).detach().cpu().to_dense().resolve_conj().resolve_neg()
            tensors.append((torch.view_as_real(tensor) if tensor.is_complex() else tensor).contiguous())
    return tensors


def replayed(info: Any, sample: Any, capture: Callable[[Callable[[], None]], Callable[[], object]]) -> list[Tensor]:
    """Captures a call while its inputs are 0, replays it with their true values, and gives the result."""
    results, tensors = [], _tensors_of(sample)
    values = [tensor.cpu() for tensor in tensors]
    for tensor in tensors:
        tensor.zero_()
    replay = capture(lambda: results.append(call(info, sample, "graph")))
    for tensor, value in zip(tensors, values, strict=True):
        tensor.copy_(value)
    replay()
    return on_host(results[0])  # while the graph, which owns the result's memory, still exists


class RandomnessWatch(TorchDispatchMode):
    """Notes whether the code inside draws random numbers. A device's differ from the host's, and may do so."""

    is_random = False

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        """Runs the operator."""
        before = torch.get_rng_state() if torch.Tag.nondeterministic_seeded in operator.tags else None
        result = operator(*args, **(kwargs or {}))
        self.is_random |= before is not None and not torch.equal(before, torch.get_rng_state())
        return result
