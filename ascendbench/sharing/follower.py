"""A follower's end of the connection. Every instance but 0 is a follower."""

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
"""Followers that were closed while their process still uses the leader's memory. Their connections stay open."""


class Follower:
    """Asks the leader for the offer of each round.

    The leader takes a closed connection to mean that the follower has died, and may then free the shared memory. So the
    connection stays open for as long as that memory is in use here.
    """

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
        self._has_connected = self._lost = False
        self.attached: weakref.WeakSet[object] = weakref.WeakSet()
        """The leader's storages that are still in use here."""

    @property
    def leader_alive(self) -> bool:
        """Whether the leader is connected. Once a leader has gone it stays False, since the memory went with it."""
        self._read_connection_events()
        return self._has_connected and not self._lost

    def _read_connection_events(self) -> None:
        while self._monitor.poll(0):
            if recv_monitor_message(self._monitor)["event"] == zmq.EVENT_HANDSHAKE_SUCCEEDED:
                self._has_connected = True
            elif self._has_connected:
                self._lost = True

    def take(self, kind: str, use: Callable[[msgspec.Raw], _Result], seconds: float) -> _Result:
        """Waits for the next round's offer, and returns what `use` makes of its content.

        The leader is told whether `use` succeeded. `kind` names the call, and must be the same as the leader's.
        """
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
            # The tracebacks' frames hold the storages that were opened. Release them before the leader hears of the
            # failure, because it then takes its memory back.
            for each in (error, error.__cause__):
                traceback.clear_frames(each.__traceback__ if each else None)
            self._confirm(str(error)[:_MOST_PROBLEM_CHARACTERS] or repr(error), deadline)
            raise
        self._confirm("", deadline)
        return result

    def close(self) -> None:
        """Gives up this instance's id. The connection closes too, unless the leader's memory is still in use."""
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
        with contextlib.suppress(zmq.Again):  # the queue is full of messages for a leader that never came
            self._socket.send(msgspec.msgpack.encode(message), zmq.DONTWAIT)

    def _receive(self, kind: type[Offer | Done], deadline: float) -> Offer | Done | None:
        """Waits for this round's message of that kind. Returns None at the deadline, or if the leader has gone."""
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
                self._read_connection_events()
        return None
