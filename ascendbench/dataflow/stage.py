"""A node at work in its process."""

import inspect
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ascendbench.backends import ipc
from ascendbench.dataflow.edges import InputQueue, Parcel, Receiver, Sender, Signal
from ascendbench.dataflow.errors import NODE_FAILED, DfAbortException, DfException
from ascendbench.dataflow.mailbox import Credit, Item, Mailbox, Message, Stop
from ascendbench.dataflow.orders import Order
from ascendbench.dataflow.statistics import Counters
from ascendbench.dataflow.wiring import Definition, Entry
from ascendbench.dtypes import to_tensor

_NOTHING = object()
"""An output that `choice_output` holds back."""


class Stopped(BaseException):
    """It passes through a node's own `except Exception`."""


class Stage:
    def __init__(self, order: Order, counters: Counters) -> None:
        self._order, self._counters, self._device = order, counters, torch.device(order.device)
        self._senders: dict[int, Sender] = {}
        self._receivers: dict[int, Receiver] = {}
        self.mailbox = Mailbox(Path(order.folder), order.number, self._deliver)

    def construct(self, definition: Definition, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        order, target, options = self._order, definition.target, definition.options
        self._home = self._device if definition.on_device else None
        if self._home and self._home.type != "cpu":
            torch.get_device_module(self._home.type).set_device(self._home)
        if cores := options.get("resources", {}).get("num_cpus"):
            torch.set_num_threads(max(1, int(cores)))
        for edge in order.edges:
            device = self._device if edge.number in order.resident else None
            if edge.producer == order.number:
                self._senders[edge.number] = Sender(edge, self.mailbox, order.depth, device, self._counters)
            elif edge.consumer == order.number:
                self._receivers[edge.number] = Receiver(edge, self.mailbox, device, self._home, self._counters)

        instance = target(*arguments, **keywords) if inspect.isclass(target) else None
        if self._home and isinstance(instance, torch.nn.Module):
            instance.to(self._home).eval()
        self._entries = [
            (entry, target if instance is None else getattr(instance, entry.name)) for entry in definition.entries
        ]
        if options.get("optimize_level") == 2:
            from ascendbench.dataflow.compiled import compile_method

            (entry,) = definition.entries
            self._entries = [
                (entry, compile_method(instance, entry.name, options["input_descs"], self._device, entry.returns_tuple))
            ]
        self._inputs = {
            entry.name: [each for each in self._receivers.values() if each.edge.target[0] == entry.name]
            for entry in definition.entries
        }
        self._outputs = {
            entry.name: [each for each in self._senders.values() if each.edge.source[0] == entry.name]
            for entry in definition.entries
        }

    def _deliver(self, message: Message, data: bytes) -> None:
        if isinstance(message, Item):
            self._receivers[message.edge].waiting.append((message, data))
            self._note_depth()
        elif isinstance(message, Credit):
            self._senders[message.edge].take(message)
        elif isinstance(message, Stop):
            raise Stopped

    def _note_depth(self) -> None:
        self._counters.saw_queue(max(len(receiver.waiting) for receiver in self._receivers.values()))

    def _has_room(self, entry: Entry) -> bool:
        return all(sender.credits for sender in self._outputs[entry.name])

    def _can_run(self, entry: Entry) -> bool:
        enough = any if entry.takes_queues else all
        return enough(receiver.waiting for receiver in self._inputs[entry.name]) and self._has_room(entry)

    def serve(self) -> None:
        while True:
            if not self._home:  # a device node receives while its outputs are being copied
                self.mailbox.receive()
            self.mailbox.wait(lambda: any(self._can_run(entry) for entry, _ in self._entries))
            for entry, function in self._entries:
                if self._can_run(entry):
                    self._run(entry, function)
                    for receiver in self._inputs[entry.name]:
                        receiver.settle()
                    self._note_depth()

    def _run(self, entry: Entry, function: Callable[..., Any]) -> None:
        try:
            for values in self._results(entry, function):
                self._publish(entry, values)
        except Exception as error:
            signal = self._signal_for(error)
        else:
            return
        if self._home:
            ipc.synchronize(self._home)
        self._publish(entry, [signal] * entry.outputs)

    def _signal_for(self, error: Exception) -> Signal:
        if isinstance(error, DfAbortException):
            return Signal(DfAbortException(error.message, error.error_code))
        self._counters.add("failures", 1)
        code = error.error_code if isinstance(error, DfException) and error.error_code else NODE_FAILED
        return Signal(DfException(f"the node {self._order.name} failed:\n{traceback.format_exc()}", code))

    def _take_inputs(self, entry: Entry) -> list[Any]:
        """One from each input, even if one cannot be read, so that they stay in step."""
        values = []
        for receiver in self._inputs[entry.name]:
            try:
                value = receiver.take()
                if self._home and isinstance(value, np.ndarray):
                    value = to_tensor(value).to(self._home)
                if self._home and not isinstance(value, torch.Tensor | Signal):
                    raise TypeError(f"an @npu_model takes tensors, and was given {type(value).__name__}")
            except Exception as error:
                value = self._signal_for(error)
            values.append(value)
        return values

    def _results(self, entry: Entry, function: Callable[..., Any]) -> Iterator[Sequence[Any]]:
        if entry.takes_queues:
            inputs: list[Any] = [InputQueue(each, self.mailbox, self._order.depth) for each in self._inputs[entry.name]]
        else:
            inputs = self._take_inputs(entry)
        if signals := [value for value in inputs if isinstance(value, Signal)]:
            yield [max(signals, key=lambda signal: signal.is_failure)] * entry.outputs
            return
        began = time.perf_counter()
        with torch.set_grad_enabled(self._home is None):
            result = function(*inputs)
        for each in result if inspect.isgenerator(result) and not self._home else [result]:
            values = self._spread(entry, each)
            self._counters.add("seconds", time.perf_counter() - began)
            self._counters.add("items", 1)
            yield values
            began = time.perf_counter()

    def _spread(self, entry: Entry, result: Any) -> Sequence[Any]:
        if entry.returns_tuple and not (isinstance(result, tuple) and len(result) == entry.outputs):
            found = f"one of {len(result)}" if isinstance(result, tuple) else type(result).__name__
            raise TypeError(f"{entry.name} must return a tuple of {entry.outputs}, and not {found}")
        values = result if entry.returns_tuple else [result]
        if self._home:
            for value in values:
                if not isinstance(value, torch.Tensor) or value.device != self._home:
                    found = f"one on {value.device}" if isinstance(value, torch.Tensor) else type(value).__name__
                    raise TypeError(f"{entry.name} must return tensors on {self._home}, and not {found}")
            ipc.synchronize(self._home)
        return [value if entry.choose is None or entry.choose(value) else _NOTHING for value in values]

    def _publish(self, entry: Entry, values: Sequence[Any]) -> None:
        """To all of its outputs, or to none."""
        self.mailbox.wait(lambda: self._has_room(entry))
        packed: list[tuple[Sender, Parcel]] = []
        try:
            for sender in self._outputs[entry.name]:
                if (value := values[sender.edge.source[1]]) is not _NOTHING:
                    packed.append((sender, sender.pack(value)))
            if self._home:
                self.mailbox.receive()
                ipc.synchronize(self._home)
        except Exception:
            for sender, parcel in packed:
                sender.discard(parcel)
            raise
        for sender, parcel in packed:
            sender.send(parcel)
