"""Save from a copy of this process, so that the original goes on serving."""

import gc
import os
import signal
import time
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

PATIENCE = 1800  # seconds


def run_in_copy(work: Callable[[], object], lock: AbstractContextManager[Any]) -> None:
    """Do `work` on the memory as it is under `lock`, which is held only while the process is copied.

    The copy has no other thread, so `work` must be plain Python. Windows cannot fork, and holds the lock.
    """
    with lock:
        if not hasattr(os, "fork"):
            work()
            return
        with warnings.catch_warnings(action="ignore"):  # of threads, which the copy does not use
            child = os.fork()
        if not child:
            _work_and_exit(work)
    deadline = time.monotonic() + PATIENCE
    while not (ended := os.waitpid(child, os.WNOHANG))[0]:
        time.sleep(0.02)
        if time.monotonic() > deadline:
            os.kill(child, signal.SIGKILL)
    if (code := os.waitstatus_to_exitcode(ended[1])) < 0:
        raise ChildProcessError(f"its process got signal {-code}, perhaps for lack of memory")
    if code:
        raise OSError(code, os.strerror(code))


def _work_and_exit(work: Callable[[], object]) -> None:
    code = 255
    try:
        gc.disable()  # a collection would touch, and so copy, every page
        os.closerange(0, os.sysconf("SC_OPEN_MAX"))  # or it would keep the port and locks of a killed server
        os.nice(5)
        work()
        code = 0
    except OSError as error:
        code = error.errno or code
    finally:
        os._exit(code)
