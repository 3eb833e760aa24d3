"""What a task's tools and commands may reach, in the user's tree or in a copy of it."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, TypeVar

from msgspec.structs import replace

from retinue.config.settings import Config
from retinue.credential_stores import closed_stores
from retinue.engine.specs import Job
from retinue.errors import WorkspaceError
from retinue.processes import confinement
from retinue.processes.commons import apart_from, commons
from retinue.processes.confinement import Policy
from retinue.tools.site import Access, Site

if TYPE_CHECKING:
    from retinue.engine.engine import Engine

T = TypeVar("T")
_OUTPUT_BYTES = 50_000
_UNCONFINED = "its shell was not confined, because this system has no Landlock, bubblewrap or Seatbelt"


class Tenant(Protocol):
    """A run, or a shift on a worker."""

    engine: "Engine"

    @property
    def job(self) -> Job: ...
    @property
    def folder(self) -> Path: ...
    def note(self, text: str) -> None: ...
    def once_for_all(self, name: str, make: Callable[[], T]) -> T: ...


def wants_confinement(job: Job, config: Config) -> bool:
    """Whether its commands must not run unless they are confined."""
    return job.sandbox or config.sandbox is not False


def _open_site(run: Tenant) -> Site:
    """The user's own tree, with a shell that is not confined."""
    job, engine, places = run.job, run.engine, run.engine.places
    access: dict[str, Access] = dict.fromkeys(job.readable, "read")
    access |= dict.fromkeys(map(str, _allowed(run)), "write")
    access |= {str(places.home): "none", str(places.state): "none", job.root: "write", str(run.folder): "write"}
    access |= dict.fromkeys(_closed_credentials(run), "credentials")
    # One result must leave room for the others in a small context.
    provider = engine.config.providers.get(job.launch.models[0].partition("/")[0])
    window = (provider and provider.context_window) or _OUTPUT_BYTES
    output_bytes = max(min(_OUTPUT_BYTES, window), 2000)
    return Site(
        job.root,
        job.cwd,
        str(run.folder),
        access,
        output_bytes,
        job.launch.limits.stall_seconds,
        env=job.env,
        private_hosts=engine.config.private_hosts,
    )


def shared_site(run: Tenant, git_folders: Sequence[Path]) -> Site:
    """The user's own tree."""
    site = replace(_open_site(run), is_users_tree=True)
    if not (run.job.has_shell and wants_confinement(run.job, run.engine.config)):
        return site
    writable = [run.job.root, *map(str, git_folders), *_writable(run, [Path(run.job.root)])]
    return replace(site, policy=_policy(run, writable))


def read_only_site(run: Tenant) -> Site:
    """For an external agent that may only read. It need not ask before it writes, so it must be unable to."""
    if confinement.method() is None:
        raise WorkspaceError(
            "an external agent cannot be kept read-only here, without Landlock, bubblewrap or Seatbelt"
        )
    return replace(_open_site(run), policy=_policy(run, _writable(run, [Path(run.job.root), *_allowed(run)])))


def copy_site(
    run: Tenant, copy: Path, git_folders: Sequence[Path], ignored: Sequence[str], linked: Sequence[str] = ()
) -> Site:
    """A private copy. Commands cannot even read the source's code, so a test that reaches for it fails loudly."""
    from retinue.workspace import redirection

    job, source, site = run.job, Path(run.job.root), _open_site(run)
    cwd = copy / Path(job.cwd).relative_to(source)
    cwd.mkdir(parents=True, exist_ok=True)  # Git has no empty folders, and no ignored ones
    access: dict[str, Access] = {
        path: "read" if rule == "write" and Path(path).is_relative_to(source) else rule
        for path, rule in site.access.items()
    }
    access |= {site.folder: "write", str(copy): "write"}
    site = replace(site, root=str(copy), cwd=str(cwd), access=access, source=job.root)
    if not job.has_shell:
        return site
    env = run.engine.secrets.clean_env | job.env
    shared = [*redirection.dependencies(source, env, ignored), *(source / path for path in linked)]
    shown = [*redirection.readable(shared), *git_folders, *job.readable]
    policy = _policy(run, [str(copy), *_writable(run, [source, *git_folders])], job.root, list(map(str, shown)))
    changed = redirection.environment(source, copy, shared, env) | {"GIT_CEILING_DIRECTORIES": str(copy.parent)}
    return replace(site, policy=policy, env=site.env | changed)


def _allowed(run: Tenant) -> list[Path]:
    return [run.engine.places.configured(path) for path in run.engine.config.allowed_dirs]


def _own_folders(run: Tenant) -> list[Path]:
    """An external agent's, with its login."""
    return [Path(folder) for folder in run.job.launch.external.folders] if run.job.launch.external else []


def _writable(run: Tenant, protected: list[Path]) -> list[str]:
    protected = [*protected, run.engine.places.home, run.engine.places.state]
    common = run.once_for_all(f"commons apart from {protected}", lambda: commons(run.engine.env, protected))
    return [str(run.folder), *common, *apart_from(protected, [*_own_folders(run), *_allowed(run)])]


def _opened_credentials(run: Tenant) -> list[str]:
    return [str(run.engine.places.configured(path)) for path in run.engine.config.allowed_credentials]


def _closed_credentials(run: Tenant) -> list[str]:
    stores = run.once_for_all("credential stores", lambda: closed_stores(run.engine.env))
    if not stores:
        return []
    # A variable may name a file in the project or in /tmp. To close that would close every new file beside it.
    shared = [Path(run.job.root), Path("/tmp").resolve(), Path("/var/tmp").resolve()]
    home = run.engine.places.user.resolve()
    opened = [*map(Path, _opened_credentials(run)), *_own_folders(run)]
    opened += (folder for folder in shared if not home.is_relative_to(folder))
    return [str(store) for store in stores if not any(store.is_relative_to(path) for path in opened)]


def _policy(run: Tenant, writable: list[str], hidden: str | None = None, shown: Sequence[str] = ()) -> Policy:
    if confinement.method() is None and run.job.starts_programs:
        if wants_confinement(run.job, run.engine.config):
            confinement.require_method()
        run.note(_UNCONFINED)
    return Policy(tuple(writable), hidden, (*shown, *_opened_credentials(run)), tuple(_closed_credentials(run)))
