"""The fleet through the library, on asyncio's own loop. Usage: with_library.py N PROMPT [steps]"""

import asyncio
import sys
import time

import retinue


async def main(agents: int, prompt: str) -> None:
    async with retinue.open(max_concurrent=agents) as engine:
        (await engine.run([retinue.Task(prompt, agent="explore")] * agents)).check()


def timed(handle: asyncio.Handle, run=asyncio.Handle._run) -> None:
    started, name = time.thread_time(), getattr(handle._callback, "__self__", handle._callback)
    run(handle)
    if (seconds := time.thread_time() - started) > 0.01:
        steps.append(
            (seconds, getattr(name.get_coro() if isinstance(name, asyncio.Task) else name, "__qualname__", name))
        )


steps: list[tuple[float, object]] = []
if sys.argv[3:]:
    asyncio.Handle._run = timed
asyncio.run(main(int(sys.argv[1]), sys.argv[2]))
for seconds, name in sorted(steps, key=lambda step: -step[0])[:6]:
    print(f"  {1000 * seconds:4.0f} ms  {name}")
