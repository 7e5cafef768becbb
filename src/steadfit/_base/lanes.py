"""SIMD for compiled code: a value that holds `WIDTH` floats, one per lane.

Inside a compiled function, `+ - * /`, `abs`, `min` and `max` work lane by lane, and a plain number
stands for itself in every lane. A comparison gives a mask, for `&`, `|` and `where`. So one formula
compiles both for floats and for lanes, and a loop's speed does not hang on what the optimiser can
prove. LLVM maps the lanes to whatever registers the processor has.

`load` and `store` take a C-contiguous float64 array and check no bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

#: Lanes, or a float where a formula serves both. Only Numba can tell them apart.
Lanes = Any

_FEATURES = numba.config.CPU_FEATURES  # An empty one is the generic processor's.
if _FEATURES is None:
    _FEATURES = binding.get_host_cpu_features().flatten()
WIDTH: int = 8 if "+avx512f" in _FEATURES else 4

_FLOATS = ir.VectorType(ir.DoubleType(), WIDTH)
_INTEGERS = ir.VectorType(ir.IntType(64), WIDTH)
_POSITIONS = ir.VectorType(ir.IntType(32), WIDTH)
_ALIGNMENT = ir.IntType(32)(8)


class _Vector(types.Type):  # type: ignore[misc]
    def __init__(self, name: str, bits: int) -> None:
        self.bits = bits
        super().__init__(name)


_lanes, _mask = _Vector("lanes", 64), _Vector("mask", 1)


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _Vector) -> None:
        element = ir.IntType(1) if kind == _mask else ir.DoubleType()
        super().__init__(manager, kind, ir.VectorType(element, WIDTH))


def _spread(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == _lanes:
        return value
    number = context.cast(builder, value, kind, types.float64)
    first = builder.insert_element(_FLOATS(None), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _POSITIONS(None))


def _llvm(builder: Any, name: str, *values: Any, result: Any = _FLOATS) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f64")
    return builder.call(function, values)


def _operator(operation: Any, result: _Vector, emit: Callable[..., Any]) -> None:
    """Teach Numba a two-argument `operation` on lanes, or on lanes and a number."""

    def typer(left: Any, right: Any) -> Any:
        fits = all(kind == _lanes or isinstance(kind, types.Number) for kind in (left, right))
        return result if fits and _lanes in (left, right) else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(_spread(context, builder, *pair) for pair in pairs))

    type_callable(operation)(lambda context: typer)
    for kinds in ((_Vector, _Vector), (_Vector, types.Number), (types.Number, _Vector)):
        lower_builtin(operation, *kinds)(lower)


def _arithmetic(instruction: str) -> Callable[..., Any]:
    return lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"])


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.fcmp_ordered(symbol, a, b)


def _choice(symbol: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(symbol, b, a), b, a)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _operator(getattr(operator, _name), _lanes, _arithmetic(_instruction))
    _operator(getattr(operator, f"i{_name}"), _lanes, _arithmetic(_instruction))
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}.items():
    _operator(getattr(operator, _name), _mask, _comparison(_symbol))
_operator(min, _lanes, _choice("<"))
_operator(max, _lanes, _choice(">"))

for _operation, _instruction in {operator.and_: "and_", operator.or_: "or_"}.items():
    type_callable(_operation)(lambda context: lambda a, b: _mask if a == b == _mask else None)
    lower_builtin(_operation, _Vector, _Vector)(
        lambda context, builder, _, values, name=_instruction: getattr(builder, name)(*values)
    )


def _unary(operation: Any, emit: Callable[..., Any]) -> None:
    type_callable(operation)(lambda context: lambda kind: _lanes if kind == _lanes else None)
    lower_builtin(operation, _Vector)(lambda context, builder, _, values: emit(builder, *values))


_unary(abs, lambda builder, value: _llvm(builder, "fabs", value))
_unary(operator.neg, lambda builder, value: builder.fneg(value))


def _primitive(define: Callable[..., Any]) -> Callable[..., Any]:
    """`define` maps Numba's argument types to a signature and a generator of instructions."""
    primitive: Callable[..., Any] = intrinsic(define)
    return primitive


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, values[0])
    offset = context.cast(builder, values[1], signature.args[1], types.intp)
    return builder.bitcast(builder.gep(array.data, [offset]), _FLOATS.as_pointer())


def _is_flat(array: Any) -> bool:
    return bool(array.layout == "C" and array.dtype == types.float64)


@_primitive
def aligned_zeros(typing: Any, rows: Any, columns: Any) -> Any:
    """A table of zeros that starts on a cache line. It compiles far sooner than `np.zeros`."""
    kind = types.Array(types.float64, 2, "C")

    def emit(context: Any, builder: Any, signature: Any, shape: Any) -> Any:
        item = context.get_constant(types.intp, 8)
        stride = builder.mul(shape[1], item)
        size = builder.mul(shape[0], stride)
        memory = context.nrt.meminfo_alloc_aligned(builder, size, 64)
        data = context.nrt.meminfo_data(builder, memory)
        cgutils.memset(builder, data, size, 0)
        table = context.make_array(kind)(context, builder)
        floats = builder.bitcast(data, table.data.type)
        context.populate_array(
            table,
            data=floats,
            shape=list(shape),
            strides=[stride, item],
            itemsize=item,
            meminfo=memory,
        )
        return table._getvalue()

    return kind(types.intp, types.intp), emit


@_primitive
def load(typing: Any, array: Any, offset: Any) -> Any:
    """The lanes `array.flat[offset : offset + WIDTH]`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=8, typ=_FLOATS)

    return (_lanes(array, offset), emit) if _is_flat(array) else None


@_primitive
def store(typing: Any, array: Any, offset: Any, value: Any) -> Any:
    """Set `array.flat[offset : offset + WIDTH]` to `value`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = _spread(context, builder, values[2], value)
        builder.store(lanes, _address(context, builder, signature, values), align=8)
        return context.get_dummy_value()

    return (types.none(array, offset, value), emit) if _is_flat(array) else None


def _first(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """The mask of the lanes below the last argument."""
    count = context.cast(builder, values[-1], signature.args[-1], types.int64)
    first = builder.insert_element(_INTEGERS(None), count, ir.IntType(32)(0))
    counts = builder.shuffle_vector(first, first, _POSITIONS(None))
    return builder.icmp_signed("<", _INTEGERS(list(range(WIDTH))), counts)


@_primitive
def load_first(typing: Any, array: Any, offset: Any, count: Any) -> Any:
    """Like `load`, but reads at most `count` floats and leaves the other lanes zero."""

    def emit(*call: Any) -> Any:
        operands = _address(*call), _ALIGNMENT, _first(*call), _FLOATS(None)
        return _llvm(call[1], "masked.load", *operands)

    return (_lanes(array, offset, count), emit) if _is_flat(array) else None


@_primitive
def load_columns(typing: Any, array: Any, offset: Any, step: Any, rows: Any, count: Any) -> Any:
    """The `WIDTH` columns of a square whose rows are `step` apart, read as `load_first` reads.

    Past `rows`, the last row is repeated.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start, stride, height = (
            context.cast(builder, values[i], signature.args[i], types.intp) for i in (1, 2, 3)
        )
        mask, lines = _first(context, builder, signature, values), []
        for row in range(WIDTH):
            address = _address(context, builder, signature, [values[0], start])
            lines.append(_llvm(builder, "masked.load", address, _ALIGNMENT, mask, _FLOATS(None)))
            has_next = builder.icmp_signed(">", height, height.type(row + 1))
            start = builder.add(start, builder.select(has_next, stride, stride.type(0)))
        distance = WIDTH // 2
        while distance:  # Swap the off-diagonal blocks, of halving size.
            upper = [k + (WIDTH - distance) * bool(k & distance) for k in range(WIDTH)]
            picks = _POSITIONS(upper), _POSITIONS([k + distance for k in upper])
            lines = [
                builder.shuffle_vector(
                    lines[k & ~distance], lines[k | distance], picks[bool(k & distance)]
                )
                for k in range(WIDTH)
            ]
            distance //= 2
        return context.make_tuple(builder, signature.return_type, lines)

    result = types.UniTuple(_lanes, WIDTH)
    return (result(array, types.intp, step, rows, count), emit) if _is_flat(array) else None


@_primitive
def store_first(typing: Any, array: Any, offset: Any, value: Any, count: Any) -> Any:
    """Like `store`, but writes at most `count` floats."""

    def emit(*call: Any) -> Any:
        context, builder, _, values = call
        lanes = _spread(context, builder, values[2], value)
        address, last = _address(*call), context.cast(builder, values[3], count, types.int64)
        is_whole = builder.icmp_signed(">=", last, last.type(WIDTH))
        with builder.if_else(is_whole, likely=True) as (whole, part):
            with whole:  # Some processors take many times as long over a masked store.
                builder.store(lanes, address, align=8)
            with part:
                operands = lanes, address, _ALIGNMENT, _first(*call)
                _llvm(builder, "masked.store", *operands, result=ir.VoidType())
        return context.get_dummy_value()

    return (types.none(array, offset, value, count), emit) if _is_flat(array) else None


@_primitive
def prefetch(typing: Any, array: Any, offset: Any) -> Any:
    """Start to bring `array.flat[offset]` into cache. Any offset is safe."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = builder.bitcast(_address(context, builder, signature, values), cgutils.voidptr_t)
        operands = address, *map(ir.IntType(32), (0, 3, 1))  # To read, into every cache, as data.
        kind = ir.FunctionType(ir.VoidType(), [operand.type for operand in operands])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, operands)
        return context.get_dummy_value()

    return (types.none(array, offset), emit) if _is_flat(array) else None


@_primitive
def first(typing: Any, count: Any) -> Any:
    """The mask of the first `count` lanes."""
    return _mask(count), _first


@_primitive
def pack(typing: Any, value: Any, mask: Any) -> Any:
    """The lanes of `value` where `mask` holds, moved to the front. The rest are arbitrary."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if WIDTH == 8 or "+avx2" not in _FEATURES:
            return _llvm(builder, "experimental.vector.compress", *values, _FLOATS(ir.Undefined))
        # AVX2 has no such instruction, but can move half-lanes by a table with a line per mask.
        halves = ir.VectorType(ir.IntType(32), 8)
        moves = [[h for h in range(8) if mask >> h // 2 & 1] for mask in range(16)]
        lines = ir.ArrayType(halves, 16)([halves((move + [0] * 8)[:8]) for move in moves])
        table = context.insert_unique_const(builder.module, "steadfit.pack", lines)
        index = builder.zext(builder.bitcast(values[1], ir.IntType(4)), ir.IntType(32))
        move = builder.load(builder.gep(table, [index.type(0), index]), align=4)
        kind = ir.FunctionType(halves, [halves, halves])
        permute = cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.avx2.permd")
        moved = builder.call(permute, [builder.bitcast(values[0], halves), move])
        return builder.bitcast(moved, _FLOATS)

    return _lanes(value, mask), emit


@_primitive
def tally(typing: Any, mask: Any) -> Any:
    """The number of lanes in which `mask` holds."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        flags = builder.bitcast(values[0], ir.IntType(WIDTH))
        return builder.ctpop(builder.zext(flags, ir.IntType(64)))

    return types.int64(mask), emit


@_primitive
def spread(typing: Any, number: Any) -> Any:
    """`number` in every lane."""
    return _lanes(number), lambda context, builder, _, v: _spread(context, builder, v[0], number)


@_primitive
def where(typing: Any, condition: Any, yes: Any, no: Any) -> Any:
    """`yes` where `condition` holds and `no` elsewhere, for a mask or for one boolean."""
    result = _lanes if _mask == condition or _lanes in (yes, no) else types.float64

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values[1:], (yes, no), strict=True)
        if result == _lanes:
            return builder.select(values[0], *(_spread(context, builder, *p) for p in pairs))
        return builder.select(values[0], *(context.cast(builder, *p, result) for p in pairs))

    return result(condition, yes, no), emit


@_primitive
def bits(typing: Any, mask: Any) -> Any:
    """An integer whose bit k is lane k of `mask`: zero when it holds nowhere."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(values[0], ir.IntType(WIDTH)), ir.IntType(64))

    return types.int64(mask), emit


@_primitive
def mask_of(typing: Any, flags: Any) -> Any:
    """The mask whose lane k is bit k of an integer."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        low = builder.trunc(values[0], ir.IntType(WIDTH))
        return builder.bitcast(low, ir.VectorType(ir.IntType(1), WIDTH))

    return _mask(types.int64), emit


def _reduction(combine: Callable[..., Any]) -> Callable[..., Any]:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes, distance = values[0], WIDTH // 2
        while distance:
            partners = _POSITIONS([lane ^ distance for lane in range(WIDTH)])
            lanes = combine(builder, lanes, builder.shuffle_vector(lanes, lanes, partners))
            distance //= 2
        return builder.extract_element(lanes, ir.IntType(32)(0))

    return emit


@_primitive
def total(typing: Any, value: Any) -> Any:
    """The sum of the lanes."""
    return types.float64(value), _reduction(_arithmetic("fadd"))


@_primitive
def totals(typing: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """The `total` of each of four values, in the first four lanes, for the work of about two."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        evens, odds = (_POSITIONS(list(range(start, 2 * WIDTH, 2))) for start in (0, 1))

        def pairs(left: Any, right: Any) -> Any:
            return builder.fadd(*(builder.shuffle_vector(left, right, k) for k in (evens, odds)))

        sums = pairs(pairs(*values[:2]), pairs(*values[2:]))
        return pairs(sums, sums) if WIDTH == 8 else sums

    return _lanes(a, b, c, d), emit


@_primitive
def highest(typing: Any, value: Any) -> Any:
    """The largest of the lanes."""
    return types.float64(value), _reduction(_choice(">"))


@_primitive
def sqrt(typing: Any, value: Any) -> Any:
    """The square root of each lane."""
    return _lanes(value), lambda context, builder, _, values: _llvm(builder, "sqrt", values[0])


@_primitive
def as_exponent(typing: Any, value: Any) -> Any:
    """The float whose exponent field is the lowest 11 bits of each lane: a power of two."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        shifted = builder.shl(builder.bitcast(values[0], _INTEGERS), _INTEGERS([52] * WIDTH))
        return builder.bitcast(shifted, _FLOATS)

    return _lanes(value), emit
