"""Run a command, and write its wall time, its CPU time and the peak memory of its largest process to a file.

This is a small process of its own because Linux starts a child's peak memory at that of its parent.
Usage: meter.py FILE COMMAND...
"""

import os
import sys
import time

if __name__ == "__main__":
    start = time.monotonic()
    _, status, usage = os.wait4(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ), 0)
    with open(sys.argv[1], "w") as file:  # noqa: PTH123
        print(time.monotonic() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6, file=file)
    sys.exit(os.waitstatus_to_exitcode(status))
