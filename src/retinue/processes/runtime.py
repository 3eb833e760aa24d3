"""The event loop of a process that is Retinue's own."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

T = TypeVar("T")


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
