"""Random edits, racing edits, crashes and a full disk."""

import asyncio
import json
import os
import random
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from lab import lines, replace, sh, until

from retinue.testing import call

NAMES = ["a", "b", "dir/c", "dir/d"]


@pytest.mark.parametrize("seed", range(10))
async def test_random_edits_by_the_user_and_four_children(lab, seed):
    chance = random.Random(seed)
    lab.commit(dict.fromkeys(NAMES, lines(40)))
    by_user = set()

    def user_edits(count):
        for _ in range(count):
            token, name = f"user-{len(by_user)}.", chance.choice([*NAMES, *NAMES, "new-0", "mine"])
            path = lab.project / name
            content = path.read_text().split("\n") if path.exists() else []
            content.insert(chance.randint(0, len(content)), token)
            lab.write(name, "\n".join(content)), by_user.add(token)

    def child_edits(child):
        for number, line in enumerate(chance.sample(range(1, 41), chance.randint(1, 3))):
            token = f"child-{child}-{number}."
            tokens[child].add(token)
            name, mark = chance.choice(NAMES), f"<{line}>"
            yield chance.choice(
                [
                    replace(name, mark, f"{mark} {token}"),
                    sh(f"echo {token} >> {name}; git commit -qam x"),
                    sh(f"echo {token} >> new-{chance.randrange(3)}"),
                ]
            )

    user_edits(2), lab.git("add", chance.choice(NAMES)), user_edits(2)
    index, tokens = (lab.project / ".git/index").read_bytes(), [set() for _ in range(4)]
    tasks = [
        lab.task(*child_edits(n), {"text": "ok", "gate": f"g{n}"}, verify=chance.choice([None, "true"]))
        for n in range(4)
    ]
    async with lab.open() as engine:
        batch = await engine.start(tasks, workspace="isolated")
        await until(lambda: all(lab.model.stats[f"at:g{n}"] for n in range(4)))
        user_edits(3)
        for n in chance.sample(range(4), 4):
            lab.model.open_gate(f"g{n}")
        result = await batch.wait()

    def in_tree(token):
        return sum(content.count(token.encode()) for content, _ in lab.files().values())

    for task, own in zip(result.tasks, tokens, strict=True):
        assert task.landing in ("applied", "conflict")
        assert {in_tree(token) for token in own} == {task.landing == "applied"}
        assert task.landing == "applied" or all(token in Path(task.patch).read_text() for token in own)
    assert {in_tree(token) for token in by_user} == {1} and not in_tree("<<<<<<<")
    assert (lab.project / ".git/index").read_bytes() == index


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux shows that a file is open for writing")
async def test_a_user_who_never_stops_appending_loses_nothing(lab):
    lab.commit(dict.fromkeys(NAMES, lines(40)))
    stop, count = threading.Event(), 0

    def append():
        nonlocal count
        while not stop.wait(random.Random(count).random() / 25):
            with (lab.project / NAMES[count % 4]).open("a") as file:
                file.write(f"user-{count}.\n")
            count += 1

    async with lab.open() as engine:
        appending = asyncio.create_task(asyncio.to_thread(append))
        tasks = [lab.task(replace(NAMES[n % 4], f"<{3 * n + 1}>", f"child-{n}.")) for n in range(8)]
        result = await engine.run(tasks, workspace="isolated")
        stop.set()
        await appending
    tree = "".join(map(lab.read, NAMES))
    assert [n for n in range(count) if f"user-{n}." not in tree] == []
    assert [f"child-{n}." in tree for n in range(8)] == [task.landing == "applied" for task in result.tasks]


CHANGE = (
    "echo new >> a; rm b; mkdir b; echo new > b/x; rm -r dir; echo new > dir; mkdir -p deep/er; ln -s a deep/er/link"
)


@pytest.fixture
def kept(lab):
    """A proposal that is waiting to land, and the tree before and after it."""
    lab.commit(dict.fromkeys(NAMES, lines()))
    run, old = lab.json("run", "--keep", lab.task(sh(CHANGE)).prompt)["id"], lab.files()
    lab.cli("apply", run)
    new = lab.files()
    lab.cli("undo", run)
    assert lab.files() == old != new
    return run, old, new


@pytest.mark.parametrize("fault", ["kill", "full-disk", "kill-without-exchange"])
def test_a_fault_at_every_step_of_a_landing_leaves_all_old_or_all_new(lab, kept, fault):
    driver = [sys.executable, Path(__file__).with_name("faulty_landing.py"), fault, kept[0]]
    done = subprocess.run(driver, cwd=lab.project, env=lab.env, stdout=subprocess.PIPE, check=True)
    outcomes = [json.loads(line) for line in done.stdout.splitlines()]
    assert {(tree, landing) for _, tree, landing in outcomes} == {("old", "kept"), ("new", "applied")}
    assert fault == "full-disk" or any(before_recovery == "torn" for before_recovery, _, _ in outcomes)


def test_an_edit_made_after_a_crash_survives_recovery(lab, kept):
    run, old, _ = kept
    driver = [sys.executable, Path(__file__).with_name("faulty_landing.py"), "kill-before-commit", run]
    subprocess.run(driver, cwd=lab.project, env=lab.env, check=True)
    lab.write("a", lines(l1="user") + "new\n")
    assert lab.json("show", run)["tasks"][0]["landing"] == "kept"
    assert lab.files() == old | {"a": (lines(l1="user").encode(), old["a"][1])}


async def test_work_that_cannot_be_stored_is_named(lab):
    lab.commit({"a": "a"})

    def no_room():
        for number in range(256):
            if not os.path.exists(folder := lab.project / f".git/objects/{number:02x}"):
                folder.write_text("")

    result = await lab.isolated(*(call("write", path=name, content=name) for name in "xyz"), meanwhile=no_room)
    assert result.state == "failed" and result.checkout in result.reason and result.files == ["x", "y", "z"]
    assert lab.read(f"{result.checkout}/x") == "x"
