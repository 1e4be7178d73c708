"""One program applies an op to every type that the evaluator's table says it takes."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evaluator.programs import (
    COMPLEX,
    DTYPES,
    FLOATS,
    SIGNED,
    UNSIGNED,
    assert_agrees,
    generators,
    module,
    reducer,
    shape,
    single,
    small_array,
    tuple_of,
    wild_array,
)
from tpuready import _core

SIZE = [600]  # More than one chunk.
TYPES = {"signed": SIGNED, "unsigned": UNSIGNED, "float": FLOATS, "complex": COMPLEX}
TABLE = {op["name"]: op for op in json.loads(_core.op_table()) if op["role"] == "elementwise"}

EXACT_UNARY = """abs ceil count-leading-zeros floor imag is-finite negate not popcnt real
    round-nearest-afz round-nearest-even sign""".split()
ROUNDED_UNARY = """cbrt cosine erf exponential
    exponential-minus-one log log-plus-one logistic rsqrt sine sqrt tan tanh""".split()
EXACT_BINARY = """add and complex maximum minimum or remainder shift-left shift-right-arithmetic
    shift-right-logical subtract xor""".split()
ROUNDED_BINARY = ["atan2", "divide", "multiply", "power"]
OTHERS = ["bitcast-convert", "clamp", "compare", "convert", "map", "reduce-precision", "select"]

# XLA approximates these functions, and the evaluator rounds libm's double.
ULPS = 16
# XLA's own f64 log1p is 80 ulps from libm's near -0.41.
LOG1P_ULPS = 128

PARTS = {"c64": "f32", "c128": "f64"}


def types_for(opcode):
    names = [name for family in TABLE[opcode]["families"] for name in TYPES.get(family, [])]
    if opcode in ("and", "or", "xor", "not", "maximum", "minimum"):
        names.append("pred")
    if opcode in ("abs", "sign"):
        return [name for name in names if name not in UNSIGNED]  # XLA refuses them.
    return list(PARTS.values()) if opcode == "complex" else names


def result_type(opcode, name):
    if opcode in ("is-finite", "compare"):
        return "pred"
    if opcode == "complex":
        return {part: whole for whole, part in PARTS.items()}[name]
    return PARTS.get(name, name) if opcode in ("abs", "real", "imag") else name


def assert_op_agrees(oracle, rng, opcode, arity, names, attributes="", ulps=0):
    arguments, lines, results = [], [], []
    for name in names:
        operands = ", ".join(f"p{len(arguments) + i}" for i in range(arity))
        arguments += [wild_array(rng, name, SIZE) for _ in range(arity)]
        results.append(shape(result_type(opcode, name), SIZE))
        lines.append(f"r{name} = {results[-1]} {opcode}({operands}){attributes}")
    lines.append(f"ROOT all = {tuple_of(results)} tuple({', '.join(f'r{n}' for n in names)})")
    assert_agrees(oracle, module("\n".join(lines), arguments), arguments, ulps)


def test_no_elementwise_op_goes_untested():
    assert set(TABLE) == {*EXACT_UNARY, *ROUNDED_UNARY, *EXACT_BINARY, *ROUNDED_BINARY, *OTHERS}


@pytest.mark.parametrize("opcode", EXACT_UNARY + ROUNDED_UNARY + EXACT_BINARY + ROUNDED_BINARY)
@settings(max_examples=3)
@given(rng=generators)
def test_op_agrees_on_every_type(oracle, opcode, rng):
    arity = 1 if opcode in EXACT_UNARY + ROUNDED_UNARY else 2
    is_exact = opcode in EXACT_UNARY + EXACT_BINARY
    names = types_for(opcode)
    if opcode == "abs":
        assert_op_agrees(oracle, rng, opcode, arity, COMPLEX, ulps=ULPS)
        names = SIGNED + FLOATS
    ulps = LOG1P_ULPS if opcode == "log-plus-one" else ULPS
    assert_op_agrees(oracle, rng, opcode, arity, names, ulps=0 if is_exact else ulps)


@pytest.mark.parametrize("direction", ["EQ", "NE", "LT", "LE", "GT", "GE"])
@settings(max_examples=3)
@given(rng=generators)
def test_compare(oracle, direction, rng):
    names = ["pred", *SIGNED, *UNSIGNED, *FLOATS, *(COMPLEX if direction in ("EQ", "NE") else [])]
    assert_op_agrees(oracle, rng, "compare", 2, names, f", direction={direction}")
    assert_op_agrees(oracle, rng, "compare", 2, FLOATS, f", direction={direction}, type=TOTALORDER")


@settings(max_examples=3)
@given(rng=generators)
def test_clamp(oracle, rng):
    assert_op_agrees(oracle, rng, "clamp", 3, types_for("clamp"))


@pytest.mark.parametrize("source", DTYPES)
@settings(max_examples=2)
@given(rng=generators)
def test_convert_to_every_type(oracle, source, rng):
    arguments = [wild_array(rng, source, SIZE)]
    names = COMPLEX if source in COMPLEX else DTYPES
    lines = [f"to{name} = {shape(name, SIZE)} convert(p0)" for name in names]
    results = tuple_of(shape(name, SIZE) for name in names)
    lines.append(f"ROOT all = {results} tuple({', '.join(f'to{name}' for name in names)})")
    assert_agrees(oracle, module("\n".join(lines), arguments), arguments)


@settings(max_examples=10)
@given(rng=generators, name=st.sampled_from(["pred", "u8", "bf16", "f32", "s64", "c128"]))
def test_select(oracle, rng, name):
    arguments = [wild_array(rng, each, SIZE) for each in ("pred", name, name)]
    assert_agrees(oracle, single(shape(name, SIZE), "select", arguments), arguments)


@settings(max_examples=15)
@given(
    rng=generators,
    source=st.sampled_from(["u16", "bf16", "s32", "f32", "f64"]),
    target=st.sampled_from(UNSIGNED),
)
def test_bitcast(oracle, rng, source, target):
    sizes = [np.dtype(DTYPES[name]).itemsize for name in (source, target)]
    dims = [[5] + ([other // own] if other > own else []) for own, other in (sizes, sizes[::-1])]
    arguments = [wild_array(rng, source, dims[0])]
    assert_agrees(oracle, single(shape(target, dims[1]), "bitcast-convert", arguments), arguments)


@settings(max_examples=15)
@given(rng=generators, exponent=st.integers(2, 11), mantissa=st.integers(1, 24))
def test_reduce_precision(oracle, rng, exponent, mantissa):
    attributes = f", exponent_bits={exponent}, mantissa_bits={mantissa}"
    assert_op_agrees(oracle, rng, "reduce-precision", 1, FLOATS, attributes)


@settings(max_examples=3)
@given(rng=generators)
def test_map(oracle, rng):
    arguments = [small_array(rng, "f32", [3, 4]) for _ in range(2)]
    attributes = "dimensions={0,1}, to_apply=reducer"
    text = single("f32[3,4]", "map", arguments, attributes, reducer("subtract", "f32"))
    assert_agrees(oracle, text, arguments)
