"""What a task's tools and commands may reach, in the user's tree or in a copy of it."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, TypeVar

from msgspec.structs import replace

from retinue.config.settings import Config
from retinue.credential_stores import closed_stores
from retinue.errors import WorkspaceError
from retinue.processes import confinement
from retinue.processes.commons import apart_from, commons
from retinue.processes.confinement import Policy
from retinue.specs.runs import TaskSpec
from retinue.tools.scope import Access, ToolScope

if TYPE_CHECKING:
    from retinue.engine import Engine

T = TypeVar("T")
_OUTPUT_BYTES = 50_000
_UNCONFINED = "its shell was not confined, because this system has no Landlock, bubblewrap or Seatbelt"


class Tenant(Protocol):
    """A run, or a shift on a worker."""

    engine: "Engine"

    @property
    def job(self) -> TaskSpec: ...
    @property
    def folder(self) -> Path: ...
    def note(self, text: str) -> None: ...
    def once_for_all(self, name: str, make: Callable[[], T]) -> T: ...


def wants_confinement(job: TaskSpec, config: Config) -> bool:
    """Whether its commands must not run unless they are confined."""
    return job.sandbox or config.sandbox is not False


def _open_site(run: Tenant) -> ToolScope:
    """The user's own tree, with a shell that is not confined."""
    job, engine, paths = run.job, run.engine, run.engine.paths
    access: dict[str, Access] = dict.fromkeys(job.readable, "read")
    access |= dict.fromkeys(map(str, _allowed(run)), "write")
    access |= {str(paths.home): "none", str(paths.state): "none", job.root: "write", str(run.folder): "write"}
    access |= dict.fromkeys(_closed_credentials(run), "credentials")
    # One result must leave room for the others in a small context.
    provider = engine.config.providers.get(job.agent_config.models[0].partition("/")[0])
    window = (provider and provider.context_window) or _OUTPUT_BYTES
    output_bytes = max(min(_OUTPUT_BYTES, window), 2000)
    return ToolScope(
        job.root,
        job.cwd,
        str(run.folder),
        access,
        output_bytes,
        job.agent_config.limits.stall_seconds,
        env=job.env,
        private_hosts=engine.config.private_hosts,
    )


def shared_site(run: Tenant, git_folders: Sequence[Path]) -> ToolScope:
    """The user's own tree."""
    scope = replace(_open_site(run), is_users_tree=True)
    if not (run.job.has_shell and wants_confinement(run.job, run.engine.config)):
        return scope
    writable = [run.job.root, *map(str, git_folders), *_writable(run, [Path(run.job.root)])]
    return replace(scope, policy=_policy(run, writable))


def read_only_site(run: Tenant) -> ToolScope:
    """For an external agent that may only read. It need not ask before it writes, so it must be unable to."""
    if confinement.method() is None:
        raise WorkspaceError(
            "an external agent cannot be kept read-only here, without Landlock, bubblewrap or Seatbelt"
        )
    return replace(_open_site(run), policy=_policy(run, _writable(run, [Path(run.job.root), *_allowed(run)])))


def copy_site(
    run: Tenant, copy: Path, git_folders: Sequence[Path], ignored: Sequence[str], linked: Sequence[str] = ()
) -> ToolScope:
    """A private copy. Commands cannot even read the source's code, so a test that reaches for it fails loudly."""
    from retinue.workspace import redirection

    job, source, scope = run.job, Path(run.job.root), _open_site(run)
    cwd = copy / Path(job.cwd).relative_to(source)
    cwd.mkdir(parents=True, exist_ok=True)  # Git has no empty folders, and no ignored ones
    access: dict[str, Access] = {
        path: "read" if rule == "write" and Path(path).is_relative_to(source) else rule
        for path, rule in scope.access.items()
    }
    access |= {scope.folder: "write", str(copy): "write"}
    scope = replace(scope, root=str(copy), cwd=str(cwd), access=access, source=job.root)
    if not job.has_shell:
        return scope
    env = run.engine.secrets.clean_env | job.env
    shared = [*redirection.dependencies(source, env, ignored), *(source / path for path in linked)]
    shown = [*redirection.readable(shared), *git_folders, *job.readable]
    policy = _policy(run, [str(copy), *_writable(run, [source, *git_folders])], job.root, list(map(str, shown)))
    changed = redirection.environment(source, copy, shared, env) | {"GIT_CEILING_DIRECTORIES": str(copy.parent)}
    return replace(scope, policy=policy, env=scope.env | changed)


def _allowed(run: Tenant) -> list[Path]:
    return [run.engine.paths.configured(path) for path in run.engine.config.allowed_dirs]


def _own_folders(run: Tenant) -> list[Path]:
    """An external agent's, with its login."""
    return [Path(folder) for folder in run.job.agent_config.external.folders] if run.job.agent_config.external else []


def _writable(run: Tenant, protected: list[Path]) -> list[str]:
    protected = [*protected, run.engine.paths.home, run.engine.paths.state]
    common = run.once_for_all(f"commons apart from {protected}", lambda: commons(run.engine.env, protected))
    return [str(run.folder), *common, *apart_from(protected, [*_own_folders(run), *_allowed(run)])]


def _opened_credentials(run: Tenant) -> list[str]:
    return [str(run.engine.paths.configured(path)) for path in run.engine.config.allowed_credentials]


def _closed_credentials(run: Tenant) -> list[str]:
    stores = run.once_for_all("credential stores", lambda: closed_stores(run.engine.env))
    if not stores:
        return []
    # A variable may name a file in the project or in /tmp. To close that would close every new file beside it.
    shared = [Path(run.job.root), Path("/tmp").resolve(), Path("/var/tmp").resolve()]
    home = run.engine.paths.user.resolve()
    opened = [*map(Path, _opened_credentials(run)), *_own_folders(run)]
    opened += (folder for folder in shared if not home.is_relative_to(folder))
    return [str(store) for store in stores if not any(store.is_relative_to(path) for path in opened)]


def _policy(run: Tenant, writable: list[str], hidden: str | None = None, shown: Sequence[str] = ()) -> Policy:
    if confinement.method() is None and run.job.starts_programs:
        if wants_confinement(run.job, run.engine.config):
            confinement.require_method()
        run.note(_UNCONFINED)
    return Policy(tuple(writable), hidden, (*shown, *_opened_credentials(run)), tuple(_closed_credentials(run)))
