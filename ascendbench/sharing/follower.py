"""Any instance but 0."""

import contextlib
import time
import traceback
import weakref
from collections.abc import Callable
from typing import TypeVar

import msgspec
import zmq
from zmq.utils.monitor import recv_monitor_message

from ascendbench.sharing import messages
from ascendbench.sharing.messages import Ask, Confirm, Done, Leave, Offer, ParametersInvalid, ProtocolError, Refusal

_Result = TypeVar("_Result")
_RECONNECT_MS = 20
_LEAVING_MS = 200
_MOST_PROBLEM_CHARACTERS = 100_000
_still_holding: list["Follower"] = []


class Follower:
    """The leader takes a closed connection for a dead follower, and then ends its holds."""

    def __init__(self, address: str, port: int, world: int, instance: int, token: str) -> None:
        self._place = f"{address}:{port}"
        self._ask = Ask(round=0, kind="", instance=instance, world=world, token=token)
        self._context = zmq.Context()
        self._socket = self._context.socket(zmq.DEALER)
        options = {
            zmq.LINGER: 0,
            zmq.RECONNECT_IVL: _RECONNECT_MS,
            zmq.MAXMSGSIZE: messages.MAX_BYTES,
            zmq.IPV6: ":" in address,
        }
        for option, value in options.items():
            self._socket.set(option, int(value))
        self._monitor = self._socket.get_monitor_socket(zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_DISCONNECTED)
        self._socket.connect(f"tcp://{self._place}")
        self._met = self._lost = False
        self.attached: weakref.WeakSet[object] = weakref.WeakSet()
        """The leader's storages that are still in use here."""

    @property
    def leader_alive(self) -> bool:
        """False for good once a leader has gone: its memory went with it."""
        while self._monitor.poll(0):
            if recv_monitor_message(self._monitor)["event"] == zmq.EVENT_DISCONNECTED:
                self._lost |= self._met
            else:
                self._met = True
        return self._met and not self._lost

    def take(self, kind: str, use: Callable[[msgspec.Raw], _Result], seconds: float) -> _Result:
        """The leader hears whether `use` succeeded."""
        deadline, ask = time.monotonic() + seconds, msgspec.structs.replace(self._ask, kind=kind)
        self._send(ask)
        offer = self._receive(Offer, deadline)
        if not isinstance(offer, Offer):
            if self._lost:
                raise ConnectionError(f"the leader at {self._place} has gone; call init_share_memory for a new one")
            raise TimeoutError(
                f"The leader at {self._place} has not answered instance {ask.instance} in {seconds:g} s."
            )
        try:
            result = use(offer.content)
        except Exception as error:
            for each in (error, error.__cause__):  # their frames hold what was opened, which must be let go first
                traceback.clear_frames(each.__traceback__ if each else None)
            self._confirm(str(error)[:_MOST_PROBLEM_CHARACTERS] or repr(error), deadline)
            raise
        self._confirm("", deadline)
        return result

    def close(self) -> None:
        if self.leader_alive:
            self._send(Leave())
        if self.leader_alive and self.attached:
            _still_holding.append(self)
        else:
            self._context.destroy(_LEAVING_MS if self.leader_alive else 0)

    def _confirm(self, problem: str, deadline: float) -> None:
        self._send(Confirm(round=self._ask.round, problem=problem))
        with contextlib.suppress(ParametersInvalid, ProtocolError):
            self._receive(Done, max(deadline, time.monotonic() + 1))
        self._ask.round += 1

    def _send(self, message: messages.Message) -> None:
        with contextlib.suppress(zmq.Again):  # so much is waiting for a leader that never came
            self._socket.send(msgspec.msgpack.encode(message), zmq.DONTWAIT)

    def _receive(self, kind: type[Offer | Done], deadline: float) -> Offer | Done | None:
        poller = zmq.Poller()
        poller.register(self._socket, zmq.POLLIN)
        poller.register(self._monitor, zmq.POLLIN)
        while (left := deadline - time.monotonic()) > 0:
            ready = dict(poller.poll(0 if self._lost else 1 + int(1e3 * min(left, 60))))
            if self._socket in ready:
                message = messages.decode(b"".join(self._socket.recv_multipart()))
                if isinstance(message, Refusal):
                    raise ParametersInvalid(f"the leader refuses instance {self._ask.instance}: {message.reason}")
                if isinstance(message, kind) and message.round == self._ask.round:
                    return message
            elif self._lost:
                break
            else:
                _ = self.leader_alive
        return None
