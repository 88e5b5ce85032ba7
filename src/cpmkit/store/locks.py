"""One writer for each output folder. The system frees the lock of a process that dies."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from filelock import FileLock, Timeout

from cpmkit.errors import InputError

_kept: ContextVar[ExitStack | None] = ContextVar("kept", default=None)


def companion(folder: Path, role: str) -> Path:
    """A hidden path beside a folder, or inside it if only that is writable."""
    folder = folder.resolve()
    inside = folder.is_dir() and not os.access(folder.parent, os.W_OK)
    return (folder if inside else folder.parent) / f".{folder.name}.cpmkit-{role}"


@contextmanager
def keeping_locks() -> Iterator[None]:
    """Hold each lock that the block takes until its end, as a command does from check to save."""
    with ExitStack() as stack:
        stack.callback(_kept.reset, _kept.set(stack))
        yield


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Refuse a folder that another process or thread has locked. It need not exist yet."""
    path = companion(folder, "lock")
    lock = FileLock(path, timeout=0, is_singleton=True)
    with ExitStack() as own:
        holder = _kept.get() or own
        try:
            holder.enter_context(lock)
        except Timeout:
            raise InputError(
                f"Another run of cpmkit is using {folder}. Wait for it to end, or choose another "
                "folder."
            ) from None
        if lock.lock_counter == 1:
            holder.callback(_remove, path)
        yield


def _remove(path: Path) -> None:
    with suppress(OSError):  # Windows keeps a file that is open
        path.unlink()
