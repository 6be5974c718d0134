import sys
import time


def until(condition, timeout=60, what=None, pause=0.02):
    """Poll until `condition()` is true, and return what it gave."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"Timed out waiting for {what or condition}")
        time.sleep(pause)
    return value


def is_reading_the_journal(thread):
    """Whether the thread is at the lock that makes readers wait for a commit in progress."""
    from durable_agent._runtime.commit_loop import CommitLoop

    frame = sys._current_frames().get(thread.ident)
    return frame is not None and frame.f_code is CommitLoop.read.__code__
