"""Preparing a profile that names another vendor's agent."""

import shutil
from importlib.util import find_spec

from retinue.agent.protocol import EXTERNAL, External
from retinue.environment import Environment
from retinue.errors import RetinueError
from retinue.profiles.profile import Profile
from retinue.types import Task


def external_agent(environment: Environment, task: Task, profile: Profile) -> External:
    program = profile.command[0]
    if find_spec("acp") is None:
        raise RetinueError(f'"{profile.name}" is an external agent; install Retinue with its extra, as `retinue[acp]`')
    if not shutil.which(program, path=environment.variables.get("PATH")):
        raise RetinueError(f'"{profile.name}" needs the program {program}, which is not on PATH. {profile.description}')
    model = next((name for name in (task.model, *profile.models) if name and not name.startswith(EXTERNAL)), None)
    folders = tuple(str(environment.paths.configured(path)) for path in profile.state_dirs)
    return External(profile.command, model, folders, profile.pass_env, profile.barred, dict(profile.confined_env))
