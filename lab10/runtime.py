"""Work safely with the Python process: its display, Ctrl-C and the garbage collector."""

import errno
import gc
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, TextIO


def emit(text: str, stream: TextIO | None = None, end: str = "\n") -> None:
    """Print, even if the console lacks some letters or a reader such as `head` has left."""
    stream = stream or sys.stdout
    encoding = getattr(stream, "encoding", None) or "utf-8"
    text = text.encode(encoding, "backslashreplace").decode(encoding)
    try:
        print(text, end=end, file=stream, flush=True)
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())  # or it fails again at exit
        if error.errno not in (errno.EPIPE, errno.EINVAL):  # a closed pipe, on Unix and on Windows
            raise


def in_notebook() -> bool:
    # A notebook has already imported IPython, and a command should not spend time on importing it.
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


class StatusLine:
    """A file for a progress bar: one line under a notebook's cell, which each write replaces.

    Unlike printed text, it leaves no trace in the saved notebook once the bar has blanked it.
    """

    encoding = "utf-8"

    def write(self, text: str) -> None:
        line = _line_of_cell(sys.modules["IPython"].get_ipython().execution_count)
        line.update({"text/plain": text.strip()} if text.strip() else {}, raw=True)

    def flush(self) -> None:
        pass


@lru_cache(maxsize=1)  # a sweep has many bars, which take turns on one line
def _line_of_cell(number: int) -> Any:
    return sys.modules["IPython.display"].display({"text/plain": ""}, raw=True, display_id=True)


@contextmanager
def held_interrupt() -> Iterator[Callable[[], None]]:
    """Delay Ctrl-C until the block ends, or until it calls the function that this yields.

    Python raises KeyboardInterrupt at whatever line is running. That can stop a save halfway or
    leave a thread pool locked, and Numba and Matplotlib can swallow it.
    """
    presses: list[int] = []

    def stop_if_asked() -> None:
        if presses:
            raise KeyboardInterrupt

    # Only the main thread gets signals, and we must not replace a program's own handler.
    hold = (
        threading.current_thread() is threading.main_thread()
        and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    )
    if hold:
        signal.signal(signal.SIGINT, lambda number, _: presses.append(number))
    try:
        yield stop_if_asked
    finally:
        if hold:
            signal.signal(signal.SIGINT, signal.default_int_handler)
    stop_if_asked()


@contextmanager
def garbage_collector_paused() -> Iterator[None]:
    """On a big reply, the garbage collector can take a third of the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
