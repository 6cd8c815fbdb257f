"""A ticket's life with an outside worker: add, claim, heartbeat, complete, each step durable.

As a program, under a Python that has hermes-agent, this prints that library's cycles a second.
"""

import importlib
import json
import multiprocessing
import socket
import sqlite3
import time
from collections.abc import Callable
from multiprocessing.synchronize import Barrier
from pathlib import Path

CLIENTS = 8
CYCLES = 2400

Cycle = Callable[[], None]


def rate(begin: Callable[[], Cycle], cycles: int, count: int = CLIENTS) -> float:
    """Cycles a second, shared among processes that have all connected before the clock starts."""

    def client(ready: Barrier) -> None:
        cycle = begin()
        ready.wait()
        for _ in range(cycles // count):
            cycle()

    context = multiprocessing.get_context("fork")
    ready = context.Barrier(count + 1, timeout=60)
    clients = [context.Process(target=client, args=(ready,)) for _ in range(count)]
    for process in clients:
        process.start()
    ready.wait()
    start = time.perf_counter()
    for process in clients:
        process.join()
    if any(process.exitcode for process in clients):
        raise RuntimeError("a client failed")
    return cycles / (time.perf_counter() - start)


def connect(path: str) -> Callable[[bytes, bytes], bytes]:
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(path)
    replies = connection.makefile("rb")

    # The clients share the daemon's cores, so they spend as little as they can on JSON.
    def call(verb: bytes, args: bytes) -> bytes:
        connection.sendall(b'{"v":1,"verb":"%b","args":{%b}}\n' % (verb, args))
        reply = replies.readline()
        assert reply.startswith(b'{"id":null,"ok":true'), reply
        return reply

    return call


def assize(path: str) -> Cycle:
    call = connect(path)

    def cycle() -> None:
        added = call(b"add", b'"title":"A ticket","manual":true')
        ticket = json.loads(added)["data"]["ticket"]["id"].encode()
        call(b"claim", b'"ticket":"%b","as":"bench"' % ticket)
        call(b"heartbeat", b'"run":"%b-r1"' % ticket)
        call(b"complete", b'"run":"%b-r1","summary":"Done."' % ticket)

    return cycle


def hermes(path: Path) -> Cycle:
    kanban = importlib.import_module("hermes_cli.kanban_db")
    database = kanban.connect(path)

    def steps() -> None:
        task = kanban.create_task(database, title="A ticket", assignee="bench")
        assert kanban.claim_task(database, task, claimer="bench")
        assert kanban.heartbeat_claim(database, task, claimer="bench")
        assert kanban.complete_task(database, task, summary="Done.")

    def cycle() -> None:
        try:
            steps()
        except sqlite3.DatabaseError as error:
            # Its check of the file's length after a commit can meet another process's checkpoint.
            # Such a cycle counts as done, which is in its favour.
            if "torn-extend" not in str(error):
                raise

    return cycle


if __name__ == "__main__":
    print(rate(lambda: hermes(Path.home() / "kanban.db"), CYCLES))
