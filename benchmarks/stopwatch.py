"""Runs a command, and writes its wall time, CPU time and peak memory to a file.

This is a process of its own because a child's peak memory starts at its parent's, and the harness is large.
"""

import json
import os
import sys
import time

output, *command = sys.argv[1:]
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(command[0], command, os.environ), 0)
seconds = time.perf_counter() - start
peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
cpu_seconds = usage.ru_utime + usage.ru_stime
with open(output, "w") as file:
    json.dump({"seconds": seconds, "cpu_seconds": cpu_seconds, "megabytes": peak_bytes / 1e6}, file)
sys.exit(os.waitstatus_to_exitcode(status))
