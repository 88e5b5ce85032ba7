"""The few vector and bit instructions that Numba does not find by itself.

They are LLVM's portable ones, so they compile for any processor. Arrays must be C-contiguous, and
offsets count elements from their start.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic as _intrinsic

intrinsic: Any = _intrinsic  # callers leave out the typing context, which mypy cannot know

LANES = 32
COLUMNS = 6  # so many sums of half the lanes fit in the registers of AVX2
FUSED = ("contract",)
OFFSET, WORD = types.intp, types.uint64


class _Code:
    """Writes instructions on vectors. Arrays are pointers to their data."""

    def __init__(self, builder: Any) -> None:
        self.builder = builder

    def moved(self, data: Any, offset: Any, times: int = 1) -> Any:
        if isinstance(offset, int):
            offset = cgutils.intp_t(offset)
        return self.builder.gep(data, [self.builder.mul(offset, offset.type(times))])

    def load(self, data: Any, width: int = LANES) -> Any:
        vector = ir.VectorType(data.type.pointee, width)
        return self.builder.load(self.builder.bitcast(data, vector.as_pointer()), align=1)

    def store(self, vector: Any, data: Any) -> None:
        self.builder.store(vector, self.builder.bitcast(data, vector.type.as_pointer()), align=1)

    def add_to(self, data: Any, vector: Any) -> None:
        self.store(self.builder.fadd(self.load(data, vector.type.count), vector), data)

    def splat(self, value: Any, width: int = LANES) -> Any:
        empty, index = ir.VectorType(value.type, width)(ir.Undefined), ir.IntType(32)
        first = self.builder.insert_element(empty, value, index(0))
        return self.builder.shuffle_vector(first, first, ir.VectorType(index, width)(None))

    def word(self, flags: Any) -> Any:
        return self.builder.zext(self.builder.bitcast(flags, ir.IntType(LANES)), ir.IntType(64))

    def prefetch(self, data: Any) -> None:
        place = self.builder.bitcast(data, cgutils.voidptr_t)
        hints = [cgutils.int32_t(hint) for hint in (0, 3, 1)]  # to read; keep it near; data
        kind = ir.FunctionType(ir.VoidType(), [place.type, *(hint.type for hint in hints)])
        function = cgutils.get_or_insert_function(self.builder.module, kind, "llvm.prefetch.p0")
        self.builder.call(function, [place, *hints])

    def new_sum(self, like: Any, width: int = LANES) -> Any:
        """A running sum, which stays in registers."""
        return cgutils.alloca_once_value(
            self.builder, ir.VectorType(like.type.pointee, width)(None)
        )

    def accumulate(self, running: Any, first: Any, second: Any) -> None:
        builder = self.builder
        term = builder.fmul(first, second, flags=FUSED)
        builder.store(builder.fadd(builder.load(running), term, flags=FUSED), running)


def _generator(write: Callable[..., Any]) -> Callable[..., Any]:
    """What Numba calls, from a function of a `_Code` and the arguments."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = [
            context.make_array(kind)(context, builder, value).data
            if isinstance(kind, types.Array)
            else value
            for kind, value in zip(signature.args, arguments, strict=True)
        ]
        return write(_Code(builder), *values)

    return generate


@intrinsic
def lowest_bit(typing_context: Any, word: Any) -> Any:
    """The position of the lowest bit that is set."""
    return word(word), _generator(lambda code, word: code.builder.cttz(word, cgutils.false_bit))


@intrinsic
def bit_count(typing_context: Any, word: Any) -> Any:
    return word(word), _generator(lambda code, word: code.builder.ctpop(word))


@intrinsic
def prefetch(typing_context: Any, array: Any, offset: Any) -> Any:
    """Start to fetch a place that will soon be needed. It may lie outside the array."""

    def write(code: _Code, array: Any, offset: Any) -> None:
        code.prefetch(code.moved(array, offset))

    return types.none(array, OFFSET), _generator(write)


@intrinsic
def copy_lanes(typing_context: Any, source: Any, at_source: Any, out: Any, at_out: Any) -> Any:
    def write(code: _Code, source: Any, at_source: Any, out: Any, at_out: Any) -> None:
        code.store(code.load(code.moved(source, at_source)), code.moved(out, at_out))

    return types.none(source, OFFSET, out, OFFSET), _generator(write)


@intrinsic
def add_lanes(typing_context: Any, source: Any, at_source: Any, out: Any, at_out: Any) -> Any:
    def write(code: _Code, source: Any, at_source: Any, out: Any, at_out: Any) -> None:
        code.add_to(code.moved(out, at_out), code.load(code.moved(source, at_source)))

    return types.none(source, OFFSET, out, OFFSET), _generator(write)


@intrinsic
def missing_lanes(typing_context: Any, array: Any, offset: Any) -> Any:
    """A bit for each of LANES values that is NaN."""

    def write(code: _Code, array: Any, offset: Any) -> Any:
        values = code.load(code.moved(array, offset))
        return code.word(code.builder.fcmp_unordered("uno", values, values))

    return WORD(array, OFFSET), _generator(write)


@intrinsic
def compare_lanes(
    typing_context: Any,
    products: Any,
    at_total: Any,
    at_block: Any,
    bar: Any,
    norms: Any,
    errors: Any,
    at_edge: Any,
) -> Any:
    """Compare |total − block| with bar × norms, in float32.

    Returns three words: the lanes that are within `errors` of it or above, those that are more
    than `errors` above, and those that are negative.
    """

    def write(code: _Code, *arguments: Any) -> Any:
        products, at_total, at_block, bar, norms, errors, at_edge = arguments
        builder = code.builder
        cross = builder.fsub(*(code.load(code.moved(products, at)) for at in (at_total, at_block)))
        absolute = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(cross.type, [cross.type]), f"llvm.fabs.v{LANES}f32"
        )
        needed = builder.fmul(code.splat(bar), code.load(code.moved(norms, at_edge)), flags=FUSED)
        excess = builder.fsub(builder.call(absolute, [cross]), needed, flags=FUSED)
        error = code.load(code.moved(errors, at_edge))
        flags = (
            builder.fcmp_ordered(">=", excess, builder.fneg(error)),
            builder.fcmp_ordered(">", excess, error),
            builder.fcmp_ordered("<", cross, cross.type(None)),
        )
        return cgutils.pack_array(builder, [code.word(each) for each in flags])

    arguments = (products, OFFSET, OFFSET, types.float32, norms, errors, OFFSET)
    return types.UniTuple(WORD, 3)(*arguments), _generator(write)


@intrinsic
def add_product(
    typing_context: Any,
    left: Any,
    at_left: Any,
    right: Any,
    at_right: Any,
    n_rows: Any,
    out: Any,
    at_out: Any,
    adding: Any,
) -> Any:
    """out += leftᵀ @ right, or `=` unless `adding`. `left` has COLUMNS columns, `right` LANES.

    On thin blocks this beats BLAS, which would pack both sides anew for each. And no element's
    rounding depends on where it lies.
    """

    def write(code: _Code, *arguments: Any) -> None:
        left, at_left, right, at_right, n_rows, out, at_out, adding = arguments
        builder, half = code.builder, LANES // 2
        left, right, out = map(code.moved, (left, right, out), (at_left, at_right, at_out))
        for lane in (0, half):
            sums = [code.new_sum(out, half) for _ in range(COLUMNS)]
            with cgutils.for_range(builder, n_rows) as row:
                values = code.load(code.moved(code.moved(right, lane), row.index, LANES), half)
                factors = code.moved(left, row.index, COLUMNS)
                for column, running in enumerate(sums):
                    factor = builder.load(code.moved(factors, column))
                    code.accumulate(running, code.splat(factor, half), values)
            places = [code.moved(out, column * LANES + lane) for column in range(COLUMNS)]
            with builder.if_else(adding) as (then, otherwise):
                with then:
                    for running, place in zip(sums, places, strict=True):
                        code.add_to(place, builder.load(running))
                with otherwise:
                    for running, place in zip(sums, places, strict=True):
                        code.store(builder.load(running), place)

    arguments = (left, OFFSET, right, OFFSET, OFFSET, out, OFFSET, types.boolean)
    return types.none(*arguments), _generator(write)


@intrinsic
def sum_rows(
    typing_context: Any,
    block: Any,
    rows: Any,
    weights: Any,
    step: Any,
    first: Any,
    stop: Any,
    out: Any,
    at_out: Any,
    ahead: Any,
) -> Any:
    """out = Σ weights[step × i] × block[rows[i]], for i from `first` to before `stop`.

    `block` has LANES columns. The sum has the precision of `out`. Unless `ahead` is 0, the
    row of entry i + ahead is prefetched, so `rows` must go on for that many entries.
    """

    def write(code: _Code, *arguments: Any) -> None:
        block, rows, weights, step, first, stop, out, at_out, ahead = arguments
        builder, running = code.builder, code.new_sum(out)
        with cgutils.for_range(builder, stop, start=first) as entry:
            row = builder.sext(builder.load(code.moved(rows, entry.index)), first.type)
            with builder.if_then(cgutils.is_not_null(builder, ahead)):
                later = builder.load(code.moved(rows, builder.add(entry.index, ahead)))
                line = code.moved(block, builder.sext(later, first.type), LANES)
                for lane in (0, LANES // 2):
                    code.prefetch(code.moved(line, lane))
            values = code.load(code.moved(block, row, LANES))
            if block.type != out.type:
                values = builder.fpext(values, running.type.pointee)
            weight = builder.load(code.moved(weights, builder.mul(step, entry.index)))
            code.accumulate(running, code.splat(weight), values)
        code.store(builder.load(running), code.moved(out, at_out))

    arguments = (block, rows, weights, OFFSET, OFFSET, OFFSET, out, OFFSET, OFFSET)
    return types.none(*arguments), _generator(write)


@intrinsic
def sum_products(typing_context: Any, left: Any, right: Any, n_rows: Any, out: Any) -> Any:
    """out = Σ left[row] × right[row], for arrays of one type with LANES columns."""

    def write(code: _Code, left: Any, right: Any, n_rows: Any, out: Any) -> None:
        running = code.new_sum(out)
        with cgutils.for_range(code.builder, n_rows) as row:
            pair = (code.load(code.moved(side, row.index, LANES)) for side in (left, right))
            code.accumulate(running, *pair)
        code.store(code.builder.load(running), out)

    return types.none(left, right, OFFSET, out), _generator(write)
