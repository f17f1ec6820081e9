"""Runs its arguments, then prints one more line: seconds, CPU seconds and peak bytes (Linux).

It is a small process of its own because a child's peak memory starts at its parent's.
"""

import ctypes
import os
import resource
import sys
import time
from contextlib import suppress

PR_SET_CHILD_SUBREAPER = 36

# bubblewrap ends without waiting for its child. Orphans come here, so that their CPU counts.
if ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0):
    sys.exit("Cannot become a subreaper, so some CPU time would be missed.")

start = time.monotonic()
child = os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ)
while (ended := os.wait())[0] != child:
    pass
seconds = time.monotonic() - start
with suppress(ChildProcessError):
    while True:
        os.wait()

usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(f"\n{seconds} {usage.ru_utime + usage.ru_stime} {usage.ru_maxrss * 1024}")
sys.exit(os.waitstatus_to_exitcode(ended[1]))
