"""Runs a command, and prints its exit status, CPU seconds, peak megabytes and wall seconds."""

import os
import sys
import time

silenced = [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_RDWR, 0) for fd in (0, 1)]
started = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=silenced), 0)
megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
print(status, usage.ru_utime + usage.ru_stime, megabytes, time.perf_counter() - started)
