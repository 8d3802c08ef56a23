"""Polling with a deadline."""

import time


def wait_for(check, what, timeout=90, interval=0.25):
    """Return the first true value of `check()`. Fail after `timeout` seconds, naming `what` was awaited."""
    deadline = time.monotonic() + timeout
    while not (value := check()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout} s in vain for {what}")
        time.sleep(interval)
    return value


def stays(check, what, seconds=3, interval=0.25):
    """Fail as soon as `check()` is false within the next `seconds`."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        assert check(), f"no longer true: {what}"
        time.sleep(interval)
