"""Each scene scripts the model and starts a batch. Its docstring is its heading."""

import shlex
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from retinue.library.api import Retinue
from retinue.library.handles import Batch
from retinue.testing import ScriptedModel, call
from retinue.texts import Texts
from retinue.types import Json, Task

_sample = Texts("demo/sample.md")
_WITH_RATE = "with_tax(amount, rate):\n    return round(amount * (1 + rate)"
_TEST = f"{shlex.quote(sys.executable)} -B -m unittest -q"


@asynccontextmanager
async def stage() -> AsyncIterator[tuple[Retinue, ScriptedModel, Path]]:
    with tempfile.TemporaryDirectory(prefix="retinue-demo-") as folder, ScriptedModel() as model:
        project = Path(folder)
        for name in "auth", "prices", "test_prices":
            (project / f"{name}.py").write_text(_sample(name) + "\n")
        async with model.open(project, prices={"lab/scripted": {"input": 3, "output": 15}}) as engine:
            for command in "init -q", "add .", "-c user.name=Demo -c user.email=demo@example.com commit -qm Start":
                subprocess.run(["git", *command.split()], cwd=project, env=engine.env, check=True)
            yield engine, model, project


def _scripted(model: ScriptedModel, prompt: str, *steps: Json) -> str:
    # Slow enough to watch.
    pace = {"delay": 0.5, "pace": 0.03} if sys.stderr.isatty() else {}
    model.on(prompt, *(step | pace for step in steps))
    return prompt


def _edit(path: str, old: str, new: str) -> Json:
    return call("edit", path=path, edits=[{"oldText": old, "newText": new}])


async def read_in_parallel(engine: Retinue, model: ScriptedModel, project: Path) -> Batch:
    """Two read-only agents answer two questions at once."""
    auth = _scripted(
        model,
        "Map the auth flow",
        call("grep", pattern="def log_in"),
        call("read", path="auth.py"),
        {"text": "log_in (auth.py:6) checks the password, and sign (auth.py:10) makes the token."},
    )
    environment = _scripted(
        model, "List every place that reads the environment", call("grep", pattern=r"os\.environ"), {"echo": True}
    )
    return await engine.start([Task(auth, agent="explore"), Task(environment, agent="explore")])


async def fix_then_review(engine: Retinue, model: ScriptedModel, project: Path) -> Batch:
    """One agent fixes a failing test. A second depends on it, reviews the diff, and answers in a schema."""
    fix = _scripted(
        model,
        "Fix the failing test",
        call("bash", command=_TEST),
        _edit("prices.py", "prices[1:]", "prices"),
        call("bash", command=f"{_TEST} 2>&1 | tail -n 3"),
        {"text": "total() skipped the first price. After the fix, the tests print:\n", "echo": True},
    )
    review = _scripted(
        model, "Review the fix", call("git", args=["diff"]), call("structured_output", approved=True, findings=[])
    )
    fields = {"approved": {"type": "boolean"}, "findings": {"type": "array", "items": {"type": "string"}}}
    verdict = {"type": "object", "properties": fields, "required": list(fields)}
    return await engine.start(
        [Task(fix, id="fix"), Task(review, id="review", agent="reviewer", depends_on=["fix"], schema=verdict)]
    )


async def land_in_a_dirty_tree(engine: Retinue, model: ScriptedModel, project: Path) -> Batch:
    """Two agents edit at once, in private copies of a dirty tree. One fails the tests, and repairs its work."""
    with (project / "prices.py").open("a") as prices:
        prices.write("\n\n# Your own note, not yet committed.\n")
    passwords = _scripted(
        model,
        "Stop unknown users from logging in with no password",
        _edit("auth.py", "users.get(name) == password", "name in users and users[name] == password"),
        {"text": "log_in now needs the name to exist."},
    )
    tax = _scripted(
        model,
        "Let callers choose the tax rate",
        _edit("prices.py", "with_tax(amount):\n    return round(amount * (1 + TAX)", _WITH_RATE),
        {"text": "with_tax now takes a rate."},
        _edit("prices.py", "amount, rate)", "amount, rate=TAX)"),
        {"text": "with_tax now takes a rate. The tests showed that it needs a default, so it has one."},
    )
    return await engine.start([Task(prompt, verify=_TEST) for prompt in (passwords, tax)], workspace="isolated")


async def interrupt_and_resume(engine: Retinue, model: ScriptedModel, project: Path) -> Batch:
    """An agent asks a question, and is interrupted. It is answered and resumed, and repeats nothing."""
    prompt = _scripted(
        model,
        "Choose how long a token lasts",
        call("read", path="auth.py"),
        call("ask_parent", question="Should a token last an hour or a day?"),
        {"text": "I was told: ", "echo": True},
    )
    batch = await engine.start(Task(prompt, agent="explore"))
    await engine.notices(timeout=None)
    await batch.interrupt()
    await batch.answer("An hour.")
    await batch.resume()
    return batch


def uncommitted_changes(engine: Retinue, project: Path) -> str:
    diff = ["git", "diff", "--unified=0", "--no-prefix"]
    lines = subprocess.run(diff, cwd=project, env=engine.env, capture_output=True, text=True).stdout.splitlines()
    return "\n".join(line for line in lines if line.startswith(("+", "-")) and not line.startswith("---"))


SCENES = [read_in_parallel, fix_then_review, land_in_a_dirty_tree, interrupt_and_resume]
