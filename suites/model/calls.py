"""One call of one of torch's operators, as the dispatcher shows it."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ascendbench.backends.private import parameters_of

from ..nested import leaves

_HANDLE_ONLY_MEMORY = {
    *("empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided", "empty_with_format", "resize", "set"),
    *("_unsafe_view", "_local_scalar_dense", "record_stream", "is_pinned", "_pin_memory", "get_npu_format"),
    *(
        "unsafe_split",
        "unsafe_split_with_sizes",
        "_record_function_enter_new",
        "_record_function_exit",
        "promote_types",
    ),
}


def tensors_in(value: Any) -> list[Tensor]:
    """Lists the tensors among the `leaves`."""
    return [leaf for leaf in leaves(value) if isinstance(leaf, Tensor)]


def map_leaves(change: Callable[[Any], Any], value: Any) -> Any:
    """Gives a copy in which each leaf is changed. Only plain lists, tuples and dictionaries are opened."""
    if type(value) is dict:
        return {name: map_leaves(change, item) for name, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map_leaves(change, item) for item in value)
    return change(value)


def map_tensors(change: Callable[[Tensor], Any], value: Any) -> Any:
    """Gives a copy in which each tensor is changed."""
    return map_leaves(lambda leaf: change(leaf) if isinstance(leaf, Tensor) else leaf, value)


def dtype_name(dtype: torch.dtype) -> str:
    """Gives a name such as `float16`."""
    return str(dtype).removeprefix("torch.")


@functools.cache
def short_name(operator: Any) -> str:
    """Gives the name that all forms of an operator share: `add` for `aten.add_.Tensor`."""
    name: str = operator.overloadpacket.__name__
    return name if name.endswith("__") else name.removesuffix("_")


@functools.cache
def computes(operator: Any) -> bool:
    """Tells whether an operator writes values. Views and allocations do not."""
    is_view = operator.is_view or torch.Tag.inplace_view in operator.tags
    return not is_view and short_name(operator) not in _HANDLE_ONLY_MEMORY


class Call(NamedTuple):
    """An operator with its arguments."""

    operator: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    @property
    def name(self) -> str:
        """See `short_name`."""
        return short_name(self.operator)

    @property
    def title(self) -> str:
        """The operator's name for a reader, such as `aten.matmul`."""
        return str(self.operator.overloadpacket)

    @property
    def tensors(self) -> list[Tensor]:
        """All tensors among the arguments."""
        return tensors_in((self.args, self.kwargs))

    @property
    def given(self) -> dict[str, Any]:
        """The arguments that the caller gave, by name."""
        names = (parameter.name for parameter in parameters_of(self.operator))
        return dict(zip(names, self.args, strict=False)) | self.kwargs

    @property
    def named(self) -> dict[str, Any]:
        """All arguments by name, with the defaults."""
        return {parameter.name: parameter.default for parameter in parameters_of(self.operator)} | self.given

    @property
    def written(self) -> list[Tensor]:
        """The tensors that it overwrites. The schema of batch_norm does not say that it writes its statistics."""
        names = [it.name for it in parameters_of(self.operator) if it.is_written or it.name.startswith("running_")]
        return tensors_in([self.given.get(name) for name in names])

    def with_leaves(self, change: Callable[[Any], Any]) -> "Call":
        """Gives the same call with changed arguments."""
        return Call(self.operator, map_leaves(change, self.args), map_leaves(change, self.kwargs))

    def with_tensors(self, change: Callable[[Tensor], Tensor]) -> "Call":
        """Gives the same call with changed tensors."""
        return Call(self.operator, map_tensors(change, self.args), map_tensors(change, self.kwargs))

    def on_host(self) -> "Call":
        """Gives the same call for the host. A tensor that is there already is not copied."""

        def move(value: Any) -> Any:
            if isinstance(value, Tensor):
                return value.detach().cpu()
            return torch.device("cpu") if isinstance(value, torch.device) else value

        return self.with_leaves(move)

    def isolated(self) -> "Call":
        """Gives the same call with copies of all tensors that share memory with one that it overwrites."""
        places = {tensor.untyped_storage().data_ptr() for tensor in self.written}
        if not places:
            return self
        return self.with_tensors(lambda each: each.clone() if each.untyped_storage().data_ptr() in places else each)

    def run(self) -> Any:
        """Makes the call."""
        return self.operator(*self.args, **self.kwargs)

    def results_in(self, returned: Any) -> list[Any]:
        """Lists its results. Those of an operator that returns nothing are what it has overwritten."""
        return self.written if returned is None else list(leaves(returned))

    def results(self) -> list[Any]:
        """Makes the call without changing any argument, and lists its results."""
        call = self.isolated()
        return call.results_in(call.run())
