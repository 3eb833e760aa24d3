"""Mail wakes an idle agent: it gets a new run, with the job that it had."""

from msgspec.structs import replace

from retinue.agent.protocol import prompts
from retinue.engine import control
from retinue.engine.admission import admit_children
from retinue.engine.engine import Engine
from retinue.engine.run import Run
from retinue.engine.specs import Draft
from retinue.errors import RetinueError
from retinue.programs.batch import start_late
from retinue.programs.names import Names
from retinue.store.runs import Record


def draft_waking(engine: Engine, idle: Record, name: str) -> Draft:
    job = engine.job_of(idle.id)
    if job.functions:
        raise RetinueError(f"{idle.member} uses Python functions, so only a follow-up from its program can wake it")
    for model in job.launch.models:
        engine.models.endpoint(model)
    # One that never began still has its task to do.
    has_begun = engine.store.transcripts.reply_count(idle.agent or "") > 0
    job = replace(job, prompt=prompts("woken") if has_begun else job.prompt, follows=idle.id, depends_on=())
    job = replace(job, todo=None, late=None, borrows=False, is_offspring=True)
    return Draft(
        kind="agent", name=name, title=idle.title, cwd=idle.cwd, spec=job, agent=idle.agent, member=idle.member
    )


def check_room_in(root: Run, more: int) -> None:
    most = root.engine.config.team.max_agents
    if more + sum(run.job.is_offspring for run in root.walk() if run.agent) > most:
        raise RetinueError(
            f"this tree may start or wake at most {most} agents (team.max_agents); finish with what you have"
        )


def check_may_wake(root: Run, idle: Record) -> None:
    check_room_in(root, 1)
    control.check_job_rights(idle, root.engine.job_of(idle.id), root.program.terms.rights)


def wake_within(root: Run, idle: Record) -> None:
    """It joins the tree of whoever woke it, so that agents who answer each other for ever meet that tree's limits."""
    name = Names(child.name for child in root.engine.store.runs.children(root.id)).after(idle.member or idle.name)
    start_late(admit_children(root, [draft_waking(root.engine, idle, name)]))
