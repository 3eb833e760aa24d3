"""The body of each kind of root run. A new run and a resumed one start the same way."""

from importlib import import_module

from retinue.engine.run import Run

_MODULES = {"batch": "batch", "workflow": "workflow.program", "flow": "flow.program"}


def start_program(root: Run) -> None:
    kind = root.draft.kind
    root.start(getattr(import_module(f"retinue.programs.{_MODULES[kind]}"), f"run_{kind}"))
