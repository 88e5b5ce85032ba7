"""Machine code on disk, under a name that changes with everything that was compiled into it.

Numba's own cache looks at a kernel's file alone, so it misses an edit to a helper or a constant in
another. It also writes its index apart from the code, and a full disk or a second process can pair
them wrongly. Here an entry is one file with its own checksum, and a bad one is compiled again.
"""

import pickle
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType, ModuleType

import llvmlite
import numba
import numpy as np
import xxhash
from numba.core import serialize
from numba.core.caching import FunctionCache
from numba.core.codegen import CPUCodegen
from numba.core.compiler import CompileResult
from numba.core.cpu import CPUContext
from numba.core.dispatcher import Dispatcher
from numba.core.types import NamedTuple, NamedUniTuple, Tuple, Type, UniTuple
from numba.extending import _Intrinsic

MOST_FILES = 500  # in a folder: several times what all kernels need
CHECKSUM_BYTES = 16
COMPILERS = (sys.version, numba.__version__, llvmlite.__version__, np.__version__)


class KernelCache(FunctionCache):
    """Takes Numba's choice of folder and its way of serializing, but not its index."""

    def __init__(self, kernel: Dispatcher) -> None:
        super().__init__(kernel.py_func)
        self._kernel = kernel

    def load_overload(self, sig: object, target_context: CPUContext) -> CompileResult | None:
        target_context.refresh()
        try:
            content = self._path(sig, target_context.codegen()).read_bytes()
        except OSError:
            return None
        checksum, code = content[:CHECKSUM_BYTES], content[CHECKSUM_BYTES:]
        if checksum != xxhash.xxh3_128_digest(code):
            return None
        return self._impl.rebuild(target_context, pickle.loads(code))

    def save_overload(self, sig: object, data: CompileResult) -> None:
        if not self._impl.check_cachable(data):
            return
        code = serialize.dumps(self._impl.reduce(data))
        path = self._path(sig, data.codegen)
        with suppress(OSError):  # the kernel runs all the same
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(xxhash.xxh3_128_digest(code) + code)
            entries = sorted(path.parent.glob("*.nbc"), key=lambda entry: entry.stat().st_mtime)
            for old in entries[:-MOST_FILES]:
                old.unlink()

    def _path(self, signature: object, codegen: CPUCodegen) -> Path:
        function = self._kernel.py_func
        key = (COMPILERS, codegen.magic_tuple(), signature, self._kernel)
        content = _Content(function.__module__.partition(".")[0]).of(key)
        digest = xxhash.xxh3_128_hexdigest(repr(content).encode())
        return Path(self.cache_path, f"{function.__name__}-{digest}.nbc")


class _Content:
    """Spells out a function with the helpers and constants that it names, and theirs in turn.

    It reads the loaded code, since the files may have been replaced after they were imported.
    """

    def __init__(self, package: str) -> None:
        self._package = package
        self._seen: list[FunctionType] = []

    def of(self, value: object) -> object:
        match value:
            case Dispatcher():
                return self.of((value.py_func, value.targetoptions, value.locals))
            case _Intrinsic():
                return self.of(value._defn)
            case FunctionType() if self._is_ours(value.__module__):
                return self._function(value)
            case CodeType():
                arguments = value.co_argcount, value.co_varnames
                return arguments, value.co_code, value.co_names, self.of(value.co_consts)
            case Tuple() | UniTuple() | NamedTuple() | NamedUniTuple():  # names leave out fields
                return str(value), getattr(value, "fields", ()), self.of(tuple(value.types))
            case Type():
                return str(value)
            case np.ndarray():
                return value.dtype, value.shape, value.tobytes()
            case dict():
                return self.of(list(value.items()))
            case set() | frozenset():
                return sorted(map(repr, value))
            case tuple() | list():
                return getattr(value, "_fields", ()), [self.of(item) for item in value]
            case _ if hasattr(value, "__name__"):  # a class, or a library's function
                fields = getattr(value, "_fields", ()), getattr(value, "_field_defaults", {})
                return getattr(value, "__module__", None), value.__name__, fields
        return repr(value)

    def _function(self, function: FunctionType) -> object:
        if function in self._seen:
            return self._seen.index(function)
        self._seen.append(function)
        cells = [cell.cell_contents for cell in function.__closure__ or ()]
        named = list(self._named(function.__globals__, sorted(_names_in(function.__code__))))
        defaults = function.__defaults__, function.__kwdefaults__
        identity = function.__module__, function.__qualname__
        return self.of((identity, function.__code__, defaults, cells, named))

    def _named(self, scope: dict[str, object], names: list[str]) -> Iterator[tuple[str, object]]:
        """What the names stand for, also as attributes of our modules, as in `simd.LANES`."""
        for name in filter(scope.__contains__, names):
            yield name, (value := scope[name])
            if isinstance(value, ModuleType) and self._is_ours(value.__name__):
                yield from self._named(vars(value), [other for other in names if other != name])

    def _is_ours(self, module: str) -> bool:
        return module.partition(".")[0] == self._package


def _names_in(code: CodeType) -> set[str]:
    inner = (_names_in(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*inner)
