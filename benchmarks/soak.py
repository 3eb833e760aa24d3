"""One MCP server under mixed work, cancels and provider faults. What it holds should level off."""

import os
import random
import re
import subprocess
import time

import psutil
from harness import Lab, lab
from serving import Client

from retinue.testing import call

MINUTES = 20


def _round(place: Lab, client: Client, chance: random.Random) -> None:
    def task(*steps: dict | str, **fields: str) -> dict:
        return {"prompt": place.model.script(*steps), **fields}

    def ticket(each: dict) -> str:
        return re.search(r"r_[0-9a-f]+", client.call("delegate", tasks=[each], **{"async": True}))[0]

    fault = chance.choice([{"fail": {"status": status, "times": 2}} for status in (429, 500, 529)] + [{"cut": 1}])
    edit = call("write", path=f"{chance.randrange(5)}.txt", content=str(chance.random()))
    doomed = ticket(task(call("bash", command="sleep 300 & sleep 300"), workspace="scratch"))
    failing = ticket(task({"fail": {"status": 400}}, agent="explore"))
    tasks = [task(call("grep", pattern="1") | fault, {"filler": 2000}, agent="explore") for _ in range(3)]
    tasks.append(task(edit, call("bash", command="seq 100000"), "ok", workspace="isolated"))
    if "completed" not in client.call("delegate", tasks=tasks, **{"async": False}):
        raise RuntimeError("a batch did not complete")
    client.call("delegate_ticket", action="cancel", ticket=doomed, force=True)
    client.call("delegate_ticket", action="wait", ticket=failing)


def soak() -> None:
    with lab(config='surface = "full"\nretry.base_seconds = 0.01\nretention.recent_minutes = 2') as place:
        subprocess.run(["git", "init", "-q"], cwd=place.work, env=place.env, check=True)
        client, chance, rounds = Client(place), random.Random(0), 0
        server, started = psutil.Process(client.process.pid), time.monotonic()
        print("\nminute  rounds  memory MB  descriptors  threads  processes  state MB  .git MB")
        for minute in range(2, MINUTES + 1, 2):
            while time.monotonic() < started + 60 * minute:
                _round(place, client, chance)
                rounds += 1
                time.sleep(1)
            held = server.memory_info().rss >> 20, server.num_fds(), server.num_threads(), len(server.children(True))
            disk = (f"{_megabytes(folder):.1f}" for folder in (place.home / "state", place.work / ".git"))
            print(*(f"{figure:>9}" for figure in (minute, rounds, *held, *disk)), flush=True)
        client.process.communicate()


def _megabytes(top: os.PathLike) -> float:
    return int(subprocess.run(["du", "-sk", top], capture_output=True).stdout.split()[0]) / 1024
