"""Waiting on other processes."""

import time

import psutil


def eventually(look):
    """The first true value of `look()`. The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + 200
    while not (found := look()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found


def are_gone(processes):
    def is_gone(process):
        try:
            return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return all(map(is_gone, processes))
