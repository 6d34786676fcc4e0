"""Handing 1,000 tensors' handles to a follower, over 1,000 bare ZeroMQ round trips between the same two processes."""

import multiprocessing
import os
import time
from collections.abc import Iterator
from multiprocessing.connection import Connection

import zmq

from ascendbench.sharing import ShareMemoryManager
from benchmarks.figures import Figure
from benchmarks.pairs import ratio

COUNT = 1000


def follow(orders: Connection, share_port: int, bare_port: int) -> None:
    bare = zmq.Context().socket(zmq.DEALER)
    bare.connect(f"tcp://127.0.0.1:{bare_port}")
    with ShareMemoryManager(2, 1, base_port=share_port, device_id=0) as manager:
        while order := orders.recv():
            if order == "ours":
                assert len(manager.broadcast_handle()) == COUNT
            for _ in range(COUNT if order == "bare" else 0):
                bare.send(b"next")
                bare.recv()


def measure() -> Iterator[Figure]:
    counters = b"/torch_12345_1234567890_0"
    handles = [(0, os.urandom(67), 4096, 4096 * slot, counters, slot, bytes(64), False) for slot in range(COUNT)]
    bare, payload = zmq.Context().socket(zmq.ROUTER), os.urandom(184)
    orders, theirs = multiprocessing.Pipe()
    with ShareMemoryManager(2, 0, base_port=0, device_id=0) as manager:
        ports = manager.port, bare.bind_to_random_port("tcp://127.0.0.1")
        multiprocessing.get_context("spawn").Process(target=follow, args=(theirs, *ports), daemon=True).start()

        def seconds(order: str) -> float:
            began = time.perf_counter()
            orders.send(order)
            if order == "ours":
                manager.broadcast_handle(handles)
            for _ in range(COUNT if order == "bare" else 0):
                bare.send_multipart([bare.recv_multipart()[0], payload])
            return time.perf_counter() - began

        value, note = ratio(lambda: seconds("ours"), lambda: seconds("bare"))
        orders.send("")
    yield Figure("1,000 handles over 1,000 bare round trips", value, most=1 / 20, note=note)
