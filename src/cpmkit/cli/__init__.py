"""The `cpmkit` command. Heavy libraries load only once a command has been chosen."""

import atexit
import errno
import gc
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from cpmkit.cli.parser import parse
from cpmkit.cli.settings import Settings
from cpmkit.errors import InputError

INTERRUPTED = 130
OUT_OF_SPACE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    try:
        command, given = parse(sys.argv[1:] if argv is None else argv)
        if argv is None:  # the process is ours alone
            _preload(command)
        _execute(command, given)
        sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except InputError as error:
        return _fail(str(error), 2)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        remedy = "Check the path and its permissions."
        if error.errno in OUT_OF_SPACE:
            remedy = "Earlier results are whole. Free some space, or use another disk."
        return _fail(f"{place}{error.strerror or error}. {remedy}", 1)
    except MemoryError:
        return _fail("Out of memory. Set a lower --max-memory, or use a larger machine.", 1)
    except KeyboardInterrupt as stop:
        return _fail(" ".join(["Interrupted.", *getattr(stop, "__notes__", ())]), INTERRUPTED)
    return 0


def _preload(command: str) -> None:
    """Spare the garbage collector its searches through the libraries, at the start and the exit."""
    gc.disable()
    try:
        import_module(f"cpmkit.cli.{command}")
    finally:
        gc.freeze()
        gc.enable()
    atexit.register(gc.freeze)


def _execute(command: str, given: Settings) -> None:
    from cpmkit.store.locks import keeping_locks

    with keeping_locks():
        import_module(f"cpmkit.cli.{command}").execute(given)


def _fail(message: str, status: int) -> int:
    from cpmkit.cli.terminal import say

    say(f"cpmkit: {message}", file=sys.stderr)
    return status
