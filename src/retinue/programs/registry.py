"""The body of each kind of root run. A new run and a resumed one start the same way."""

from importlib import import_module

from retinue.runner.audit import audited
from retinue.runs.run import Run
from retinue.types import Outcome

_MODULES = {"batch": "batch", "workflow": "workflow.program", "flow": "flow.program"}


def start_program(root: Run) -> None:
    kind = root.draft.kind
    body = getattr(import_module(f"retinue.programs.{_MODULES[kind]}"), f"run_{kind}")

    async def run_and_audit(run: Run) -> Outcome:
        return await audited(run, await body(run))

    root.start(run_and_audit)
