"""The body of each kind of root run. A new run and a resumed one start the same way."""

from retinue.engine.run import Body, Run
from retinue.programs.batch import run_batch

_BODIES: dict[str, Body] = {"batch": run_batch}


def start_program(root: Run) -> None:
    root.start(_BODIES[root.draft.kind])
