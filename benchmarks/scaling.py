"""Agents on Temporal workers: throughput against their number, and what a turn costs."""

import shutil
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import psutil
from harness import INSTALLED, RETINUE, Cost, Lab, lab

from retinue.testing import call

AGENTS, SLOTS, TURNS, MODEL_SECONDS = 64, 2, 2, 1.5


@contextmanager
def _running(argv: list, place: Lab, log: str, ready: str, **env: str) -> Iterator[psutil.Process]:
    with (path := place.home / log).open("w") as output:
        process = subprocess.Popen(argv, cwd=place.home, env=place.env | env, stdout=output, stderr=output)
    with process:
        try:
            while ready not in path.read_text() and process.poll() is None:
                time.sleep(0.05)
            yield psutil.Process(process.pid)
        finally:
            process.terminate()


@contextmanager
def _cluster(workers: int, slots: int) -> Iterator[tuple[Lab, psutil.Process]]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    config = f'max_concurrent = {AGENTS}\nlimits.max_turns = 1000\ntemporal.address = "127.0.0.1:{port}"'
    with lab(config=config) as place, ExitStack() as stack:
        (place.work / "a").write_text("a")
        subprocess.run(["git", "init", "-q"], cwd=place.work, env=place.env, check=True)
        argv = [INSTALLED / "temporal/bin/temporal", "server", "start-dev", "--ip", "127.0.0.1", "--port", port]
        server = _running([*argv, "--headless"], place, "server.log", "Metrics:", TEMPORAL_VERSION_CHECK_DISABLED="1")
        process = stack.enter_context(server)
        for number in range(workers):
            (home := place.home / f"worker-{number}").mkdir()
            shutil.copy(place.home / "config.toml", home)
            argv = [RETINUE, "worker", "--slots", str(slots)]
            stack.enter_context(_running(argv, place, f"{number}.log", "Working on", RETINUE_HOME=str(home)))
        yield place, process


def _run(place: Lab, on: str, agents: int, step: dict, turns: int) -> Cost:
    prompt = place.model.script(*[step] * (turns - 1), {"text": "done", "delay": step.get("delay", 0)})
    return place.measure([RETINUE, "run", "--on", on, "--workspace", "isolated", *[prompt] * agents])


def workers() -> None:
    print(f"\n{AGENTS} agents of {TURNS} turns, {MODEL_SECONDS} s a reply, {SLOTS} slots a worker")
    walls = []
    for count in 1, 2, 4:
        with _cluster(count, SLOTS) as (place, _):
            walls.append(_run(place, "temporal", AGENTS, call("ls") | {"delay": MODEL_SECONDS}, TURNS).wall)
        print(f"  {count} workers: {walls[-1]:.1f} s, {walls[0] / walls[-1]:.2f} times the throughput", flush=True)


def remote_turn() -> None:
    print("\nWhat a turn on a worker costs: 101 turns less 1")
    with _cluster(1, 1) as (place, server):
        _run(place, "temporal", 1, call("ls"), 1)
        for name, step in ("reads", call("ls")), ("writes", call("bash", command="echo x >> a")):
            local = _run(place, "local", 1, step, 101).wall - _run(place, "local", 1, step, 1).wall
            short, before = _run(place, "temporal", 1, step, 1), sum(server.cpu_times()[:2])
            long, served = _run(place, "temporal", 1, step, 101), sum(server.cpu_times()[:2]) - before
            print(f"  one that {name}: {10 * (long.wall - short.wall - local):.0f} ms more than a local one;", end=" ")
            print(f"CPU of the owner {10 * (long.cpu - short.cpu):.1f} ms, of the server {10 * served:.1f} ms")
