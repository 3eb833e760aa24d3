"""Mail wakes an idle agent: it gets a new run, with the job that it had.

That run joins its parent, or else the tree of whoever woke it. So agents who answer each other for ever meet a limit.
"""

from msgspec.structs import replace

from retinue.agent.protocol import prompts
from retinue.engine import Engine
from retinue.errors import RetinueError
from retinue.programs.batch import start_late
from retinue.runs import control
from retinue.runs.admission import admit_children
from retinue.runs.run import Run
from retinue.specs.names import Names
from retinue.specs.runs import Draft
from retinue.store.runs import Record
from retinue.tools.toolbox import ceiling_of


def draft_waking(engine: Engine, idle: Record, name: str) -> Draft:
    job = engine.job_of(idle.id)
    if job.functions or (job.needs_hooks and not engine.hooks):
        raise RetinueError(f"{idle.member} uses Python functions, so only a follow-up from its program can wake it")
    engine.check_usable(job)
    # One that never began still has its task to do.
    has_begun = engine.store.transcripts.reply_count(idle.agent or "") > 0
    job = replace(job, prompt=prompts("woken") if has_begun else job.prompt, follows=idle.id, depends_on=())
    job = replace(job, todo=None, late=None, is_offspring=True)
    return Draft(
        kind="agent", name=name, title=idle.title, cwd=idle.cwd, spec=job, agent=idle.agent, member=idle.member
    )


def check_room_in(root: Run, more: int) -> None:
    most = root.engine.config.team.max_agents
    if more + sum(run.job.is_offspring for run in root.walk() if run.agent) > most:
        raise RetinueError(
            f"this tree may start or wake at most {most} agents (team.max_agents); finish with what you have"
        )


def parent_of(engine: Engine, idle: Record) -> Run | None:
    """The agent that started it, if that is still at work here."""
    starter = engine.store.runs.get(idle.parent or idle.root).agent
    parent = engine.live.get(engine.store.runs.live_on(starter) or "") if starter else None
    if parent and parent.scope and parent.takes_children:
        return parent
    if engine.job_of(idle.id).borrows:
        raise RetinueError(f"{idle.member} worked in its parent's copy, and that has ended; start a new job")
    return None


def check_may_wake(sender: Run, idle: Record) -> None:
    """To wake an agent of another tree is to use its rights."""
    engine, job = sender.engine, sender.job
    check_room_in((parent_of(engine, idle) or sender).root, 1)
    permissions = sender.root.program.terms.permissions
    if idle.root != sender.root.id:
        own = job.permissions.ceiling if job.permissions else ceiling_of(job.agent_config.tools)
        permissions = replace(permissions, ceiling=own if job.workspace == "shared" else "read")
    control.check_task_permissions(idle, engine.job_of(idle.id), permissions)


def wake_under(parent: Run, idle: Record) -> None:
    name = Names(child.name for child in parent.engine.store.runs.children(parent.id)).after(idle.member or idle.name)
    start_late(admit_children(parent, [draft_waking(parent.engine, idle, name)]))
