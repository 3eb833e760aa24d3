"""Runs a command, and prints its exit status, CPU seconds, peak megabytes and wall seconds.

The CPU includes that of every process that it leaves behind, and this waits for those.
"""

import ctypes
import os
import sys
import time

if sys.platform == "linux":
    ctypes.CDLL(None).prctl(36, 1, 0, 0, 0)  # PR_SET_CHILD_SUBREAPER
silenced = [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_RDWR, 0) for fd in (0, 1)]
started = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=silenced), 0)
wall, cpu = time.perf_counter() - started, usage.ru_utime + usage.ru_stime
try:
    while orphan := os.wait3(0)[2]:
        cpu += orphan.ru_utime + orphan.ru_stime
except ChildProcessError:
    print(status, cpu, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10), wall)
