"""One check's passes through a model, and what they put in the report."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import pytest
import torch
from msgspec.structs import replace
from torch import Tensor

from ascendbench.backends.private import intercepting
from ascendbench.errors import InputError
from ascendbench.results.model import Replay
from ascendbench.results.replays.changes import RANDOM
from ascendbench.results.replays.tokens import encode_tokens
from ascendbench.testing import Device, extra_time, more_host_threads, run_seed

from ..operators.matrix.grading import digest
from .calls import Call
from .fallback import Fallbacks
from .places import Places
from .replay import is_work_of, replayed
from .saving import describe_inputs, save
from .tables import TorchModel
from .tally import Tally
from .timing import time_phase
from .workload import Phase, Workload

_LAYER_SECONDS = 900  # for the host's references of one layer, while the workers of all cards share its cores
_MOST_TOKENS = 512
_MOST_NAMED = 30


class Session:
    """`record` is what the check has found so far."""

    def __init__(self, device: Device, model: TorchModel, workload: Workload) -> None:
        self._device, self._model, self._workload = device, model, workload
        self._places, self.fallbacks = Places(workload.model), Fallbacks()
        self._tally = Tally(self._places.layers)
        self._record = Replay(model=model.name, extent=workload.extent, inputs=workload.identity)

    @property
    def record(self) -> Replay:
        """What goes in the report."""
        # The operators that draw random numbers come first, since a comparison of tokens must know of them.
        by_need = sorted(self._tally.unchecked.items(), key=lambda each: (each[1] != RANDOM, each))
        unchecked = tuple(sorted(by_need[:_MOST_NAMED]))
        fallbacks = tuple(self.fallbacks.names)
        return replace(self._record, operators=tuple(self._tally.rows()), unchecked=unchecked, fallbacks=fallbacks)

    def _note(self, **fields: Any) -> None:
        self._record = replace(self._record, **fields)

    @contextlib.contextmanager
    def _replaying(self, phase: str) -> Iterator[None]:
        """Checks each call that the code inside makes, and fails at the first that is wrong."""
        layers: list[int | None] = []
        failures: list[str] = []

        def checked(operator: Any, args: Any, kwargs: Any) -> Any:
            call, place = Call(operator, args, kwargs), self._places.current
            if failures or not is_work_of(self._device, call):
                return call.run()
            if layers[-1:] != [place.layer]:
                layers.append(place.layer)
                allowance.close()
                allowance.enter_context(extra_time(_LAYER_SECONDS))
            returned, outcome = replayed(self._device, call)
            self._tally.add(phase, call.title, place.layer, outcome)
            if outcome.wrong:
                saved = save(outcome.wrong, call, self._device, self._model.failed_calls)
                failures.append(
                    f"The first wrong call is {call.title} in {place}, in the {phase} pass. Its inputs are "
                    f"{describe_inputs(call)}. {outcome.wrong.words} {saved}"
                )
                pytest.fail(failures[0], pytrace=False)
            return returned

        try:
            with contextlib.ExitStack() as allowance, self._places.following(), intercepting(checked):
                yield
        finally:
            if failures:  # a bare `except` in the model may have caught it
                raise pytest.fail.Exception(failures[0], pytrace=False) from None

    def _replay_once(self, phases: Sequence[Phase]) -> list[Tensor]:
        self._tally, outputs = Tally(self._places.layers), []
        torch.manual_seed(run_seed())
        for phase in phases:
            work = phase.start()
            with self._replaying(phase.name):
                results = work()
            outputs += [each.cpu() for each in results]
        return outputs

    def replay(self, phases: Sequence[Phase]) -> list[Tensor]:
        """Runs the phases with each call checked, and gives their outputs on the host.

        A model that computed nothing, or NaN, has not been checked.
        """
        with more_host_threads() if self._device.supports("real_sizes") else contextlib.nullcontext():
            outputs = self.fallbacks.allowed_in(lambda: self._replay_once(phases))
        self._note(output=digest(outputs))
        name = self._model.name
        if not self.record.operators:
            raise InputError(f"The model {name} calls no operator on the device that has a reference.")
        # Each step of decode gives logits. The further outputs of another model may hold anything.
        if any(each.isnan().any() for each in (outputs if self._workload.gives_logits else outputs[:1])):
            raise InputError(
                f"The output of the model {name} holds NaN, though no call that was checked is wrong. The model may "
                "overflow in this dtype, or an operator that has no reference may be wrong."
            )
        return outputs

    def time(self, phase: Phase) -> bool:
        """Notes where the phase's time goes. Gives whether it draws random numbers."""
        times, is_random = time_phase(self._device, self._places, phase)
        self._note(times=(*(each for each in self._record.times if each.phase != phase.name), times))
        return is_random

    def note_top_tokens(self, outputs: Sequence[Tensor]) -> None:
        """Keeps a mark of the likeliest token or class at each position."""
        if self._workload.gives_logits and outputs[0].shape[-1] > 1:
            best = [each.flatten(0, -2)[-_MOST_TOKENS:].float().topk(2) for each in map(torch.atleast_2d, outputs)]
            tokens = torch.cat([each.indices[:, 0] for each in best]).tolist()
            leads = torch.cat([each.values[:, 0] - each.values[:, 1] for each in best]).tolist()
            self._note(top_tokens=encode_tokens(tokens, leads, self._workload.secret))
