"""Assize's daemon under load: many requests, tickets, agents and bytes, and nothing at all."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import cycles
from box import Box, Figures, median_ms, memory_mb, process_stat, timed_ms, wait_until
from flows import MERGE

IDLE_S = 30
# More clients share a sync, and so fill a board sooner.
FILLING_CLIENTS = 40


def run_cycles(box: Box, count: int, clients: int = FILLING_CLIENTS) -> float:
    path = box.product.call("daemon")["socket"]
    return cycles.rate(lambda: cycles.assize(path), count, clients)


def socket_cycles(box: Box) -> Figures:
    """Add, claim, heartbeat and complete, from 8 clients."""
    box.launch([box.builder(), MERGE], parallel=4)
    return {"cycles_per_s": run_cycles(box, cycles.CYCLES, cycles.CLIENTS)}


def scale(box: Box, sizes: tuple[int, ...] = (0, 10_000, 100_000)) -> Figures:
    """Commands, restarts and memory as settled tickets pile up."""
    box.launch([box.builder(), MERGE], parallel=4)
    figures: Figures = {}
    settled = 0
    for size in sizes:
        row = {"cycles_per_s": run_cycles(box, size - settled)} if size else {}
        settled = size
        time.sleep(3)
        row["show_ms"] = median_ms(lambda: box.product.call("show"))
        row["add_ms"] = median_ms(lambda: box.product.call("add", "A ticket", "--manual"))
        row["peak_mb"] = memory_mb(box.pid, "status", "VmHWM")
        for name, kill in (("restart_after_kill_ms", True), ("restart_ms", False)):
            box.stop(kill)
            row[name] = timed_ms(box.start)
        row["restarted_mb"] = memory_mb(box.pid, "status", "VmRSS")
        figures |= {f"{size}.{name}": value for name, value in row.items()}
    return figures


def million(box: Box) -> Figures:
    """As scale, up to a million tickets."""
    return scale(box, (0, 100_000, 1_000_000))


def digest(box: Box) -> Figures:
    """The digest of a night of twenty tickets, after 100,000 older ones."""
    box.launch([box.builder(), MERGE], parallel=4)
    run_cycles(box, 100_000)
    time.sleep(3)
    evening = str(round(time.time() * 1000))
    for number in range(20):
        box.product.post(f"t{number}")
    box.drain()
    ask = ("digest", "--since", evening)
    landed = box.product.call(*ask)["landed_total"]
    return {"landed": landed, "digest_ms": median_ms(lambda: box.product.call(*ask))}


@contextmanager
def asleep(box: Box, agents: int) -> Iterator[Callable[[int], None]]:
    """Gives a function that starts agents until so many sleep. Afterwards they all finish."""
    gate = box.root / "gate"
    os.mkfifo(gate)

    def fill(count: int) -> None:
        for number in range(len(box.stamps("build")), count):
            box.product.post(f"t{number}")
        wait_until(lambda: len(box.stamps("build")) >= count, 0.5)
        time.sleep(1)

    # Held open, so that each agent sleeps in its read until there is a line for it.
    with gate.open("r+b", buffering=0) as lines:
        box.launch([box.builder(f"read -r _ <{gate}"), MERGE], parallel=agents)
        yield fill
        lines.write(b"\n" * agents)
        box.drain()


def live_runs(box: Box) -> Figures:
    """What one input costs, from one client, beside 5 live runs and beside 500."""
    figures: Figures = {}
    with asleep(box, 500) as fill:
        call = cycles.connect(box.product.call("daemon")["socket"])
        for runs in (5, 500):
            fill(runs)
            note = partial(call, b"comment", b'"ticket":"TICK-1","text":"A note."')
            figures[f"{runs}.input_ms"] = median_ms(note, 501)
    return figures


def sleepers(box: Box) -> Figures:
    """200 agents asleep at once, which then all finish."""
    with asleep(box, 200) as fill:
        fill(200)
        pids = (int(path.name) for path in Path("/proc").glob("[0-9]*"))
        supervisors = [pid for pid in pids if process_stat(pid)[1:2] == [str(box.pid)]]
        private = ("smaps_rollup", "Private_Clean", "Private_Dirty")
        figures = {
            "show_ms": median_ms(lambda: box.product.call("show")),
            "supervisor_mb": max(memory_mb(pid, *private) for pid in supervisors),
            "daemon_mb": memory_mb(box.pid, "status", "VmRSS"),
        }
    return figures | {"agent_runs": len(box.stamps("build")), "landed": box.landed()}


def flood(box: Box) -> Figures:
    """An agent that prints 1 GB."""
    box.launch([box.builder("yes A line of output | head -c 1000000000"), MERGE], parallel=1)
    box.product.post("t")
    box.drain()
    return {"daemon_peak_mb": memory_mb(box.pid, "status", "VmHWM"), "landed": box.landed()}


def idle(box: Box) -> Figures:
    """Half a minute with nothing to do, after a ticket has landed."""
    box.launch([box.builder(), MERGE], parallel=4)
    box.batch(1)
    time.sleep(1)
    mirror = Path(box.product.call("daemon")["state_dir"]) / "log.mirror"
    size, cpu_s = mirror.stat().st_size, sum(box.cpu_s())
    time.sleep(IDLE_S)
    return {
        "cpu_percent": (sum(box.cpu_s()) - cpu_s) / IDLE_S * 100,
        "bytes_appended": mirror.stat().st_size - size,
    }
