"""The fleet through the library, on asyncio's own loop. Usage: with_library.py N PROMPT"""

import asyncio
import sys

from retinue import Task, open


async def main(agents: int, prompt: str) -> None:
    async with open(max_concurrent=agents) as engine:
        (await engine.run([Task(prompt, agent="explore")] * agents)).check()


asyncio.run(main(int(sys.argv[1]), sys.argv[2]))
