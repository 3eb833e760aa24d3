"""The event loop of a process that is Retinue's own."""

import gc
from collections.abc import Awaitable, Callable
from typing import TypeVar

T = TypeVar("T")
_COLLECTING_SECONDS = 60


def run_async(work: Callable[[], Awaitable[T]]) -> T:
    import resource

    import uvloop

    # Each live agent holds a socket, and the usual soft limit is 256 or 1,024.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 10_240 if hard == resource.RLIM_INFINITY else min(hard, 10_240)
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))

    async def main() -> T:
        _collect_now_and_then()
        return await work()

    return uvloop.run(main())


def _collect_now_and_then() -> None:
    """The collector counts objects and not bytes, so a quiet server would long hold a few large cycles."""
    import asyncio

    loop = asyncio.get_running_loop()
    loop.call_later(_COLLECTING_SECONDS, gc.collect)
    loop.call_later(_COLLECTING_SECONDS, _collect_now_and_then)
