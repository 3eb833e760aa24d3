"""What the commands share: an engine on an event loop, and waiting for a batch."""

import functools
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from retinue.library.api import Retinue

T = TypeVar("T")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def run_async(work: Callable[[], Awaitable[T]]) -> T:
    import resource

    import uvloop

    # Each live agent holds a socket, and the usual soft limit is 256 or 1,024.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 10_240 if hard == resource.RLIM_INFINITY else min(hard, 10_240)
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))

    async def main() -> T:
        return await work()

    return uvloop.run(main())


def with_engine(command: Callable[..., Awaitable[int | None]]) -> Callable[..., None]:
    """Make a click callback of an async function that takes an engine first, and may return an exit status."""

    @functools.wraps(command)
    def callback(**options: Any) -> None:
        from retinue.library.api import open

        async def main() -> int | None:
            engine: Retinue
            async with open(max_concurrent=options.pop("max_concurrent", None)) as engine:
                return await command(engine, **options)

        raise SystemExit(run_async(main))

    return callback


def with_run(command: Callable[..., Awaitable[int | None]]) -> Callable[..., None]:
    """As `with_engine`, for a command that takes a run, or with `--task` one of its tasks."""

    @click.argument("run")
    @click.option("--task", metavar="ID", help="Only this task.")
    @with_engine
    @functools.wraps(command)
    async def callback(engine: "Retinue", run: str, task: str | None, **options: Any) -> int | None:
        return await command(engine.get(f"{run}/{task}" if task else run), **options)

    return callback
