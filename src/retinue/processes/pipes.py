"""Reading a process's output as it comes, and running a program that starts no others."""

import asyncio
import os
import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing

from retinue.steps import uninterrupted

# Takes a piece of output, and returns True when it has had enough.
Sink = Callable[[bytes], bool | None]


class Pipe:
    """Passes what is written to `inlet` to a sink, or drops it once the sink is taken away."""

    def __init__(self, sink: Sink) -> None:
        self.sink: Sink | None = sink
        self.done = asyncio.Event()
        self._outlet, inlet = os.pipe()
        self.inlet = os.fdopen(inlet, "wb", buffering=0)
        os.set_blocking(self._outlet, False)
        asyncio.get_running_loop().add_reader(self._outlet, self._read)

    def close(self) -> None:
        self.inlet.close()
        if not self.done.is_set():
            self.done.set()
            asyncio.get_running_loop().remove_reader(self._outlet)
            os.close(self._outlet)

    def _read(self) -> None:
        try:
            data = os.read(self._outlet, 2**16)
        except BlockingIOError:
            return
        if not data or (self.sink and self.sink(data)):
            self.close()


async def run_program(argv: Sequence[str], cwd: str, env: Mapping[str, str], sink: Sink) -> tuple[int, str]:
    """Run until the program ends or `sink` has had enough. Returns its status and the start of its stderr."""
    stderr = bytearray()

    def keep_stderr(data: bytes) -> None:
        stderr.extend(data[: 2000 - len(stderr)])

    with closing(Pipe(sink)) as out, closing(Pipe(keep_stderr)) as err:
        with out.inlet, err.inlet:
            # Popen, unlike the loop's own, starts a process without copying this one's memory map.
            process = subprocess.Popen(
                argv, cwd=cwd, env=env, stdin=subprocess.DEVNULL, stdout=out.inlet, stderr=err.inlet, process_group=0
            )
        try:
            await out.done.wait()
            await err.done.wait()  # a program whose reader has gone ends at its next write
        except BaseException:
            process.kill()
            raise
        finally:
            if process.poll() is None:
                await uninterrupted(asyncio.to_thread(process.wait))
    return process.returncode, stderr.decode(errors="replace").strip()
