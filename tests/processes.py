"""Run closures in child processes: forked where that is possible, to skip the imports."""

import multiprocessing
import os
import signal
import sys

import cloudpickle
import pytest

CONTEXT = multiprocessing.get_context("spawn" if sys.platform == "win32" else "fork")
KILL_SIGNAL = signal.SIGTERM if sys.platform == "win32" else signal.SIGKILL
"""On Windows, SIGTERM ends a process at once, without any cleanup."""

requires_posix = pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX system")


def _call_pickled(pickled_function):
    cloudpickle.loads(pickled_function)()


def start_child(function):
    """Start `function` in a child process, and return that process."""
    if CONTEXT.get_start_method() == "fork":
        child = CONTEXT.Process(target=function)
    else:
        child = CONTEXT.Process(target=_call_pickled, args=[cloudpickle.dumps(function)])
    child.start()
    return child


def run_in_child(function):
    """Run `function` in a child process, and return its exit code."""
    child = start_child(function)
    child.join()
    return child.exitcode


def kill_self():
    os.kill(os.getpid(), KILL_SIGNAL)
