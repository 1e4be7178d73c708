"""Writes small HLO programs and their arguments, and compares the two backends on them."""

import ml_dtypes
import numpy as np
from hypothesis import strategies as st

DTYPES = {
    "pred": np.bool_,
    "s4": ml_dtypes.int4,
    "s8": np.int8,
    "s16": np.int16,
    "s32": np.int32,
    "s64": np.int64,
    "u4": ml_dtypes.uint4,
    "u8": np.uint8,
    "u16": np.uint16,
    "u32": np.uint32,
    "u64": np.uint64,
    "f8e5m2": ml_dtypes.float8_e5m2,
    "f8e4m3fn": ml_dtypes.float8_e4m3fn,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f32": np.float32,
    "f64": np.float64,
    "c64": np.complex64,
    "c128": np.complex128,
}
NAMES = {np.dtype(dtype): name for name, dtype in DTYPES.items()}
SIGNED = ["s8", "s16", "s32", "s64"]
UNSIGNED = ["u8", "u16", "u32", "u64"]
FLOATS = ["f16", "bf16", "f32", "f64"]
COMPLEX = ["c64", "c128"]

generators = st.integers(0, 2**32 - 1).map(np.random.default_rng)
movable_types = st.sampled_from(["pred", "u8", "bf16", "s32", "f64", "c128"])


def dimensions(min_rank=0, max_rank=4, min_size=0):
    sizes = st.sampled_from([size for size in (3, 2, 4, 1, 5, 0) if size >= min_size])
    return st.lists(sizes, min_size=min_rank, max_size=max_rank)


def small_array(rng, name, dims):
    """Small whole numbers, whose sums are exact in any order."""
    low = 0 if name[0] in "up" else -4
    return np.array(rng.integers(low, 2 if name == "pred" else 5, dims)).astype(DTYPES[name])


def wild_array(rng, name, dims):
    """Ordinary numbers mixed with each type's extremes. No subnormals: XLA flushes them."""
    if name in COMPLEX:
        return (rng.normal(size=dims) + 1j * rng.normal(size=dims)).astype(DTYPES[name])
    if name == "pred":
        return small_array(rng, name, dims)
    dtype = DTYPES[name]
    if name[0] in "su":
        limits = ml_dtypes.iinfo(dtype)
        wide = np.uint64 if name[0] == "u" else np.int64
        edges = [limits.min, limits.max, 0, 1, max(limits.min, -1), limits.bits]
        ordinary = np.where(
            rng.random(dims) < 0.5,
            rng.integers(limits.min, limits.max, dims, wide, endpoint=True),
            rng.integers(max(limits.min, -9), 8, dims, wide),
        )
        extreme = rng.choice(np.array(edges, wide), dims)
    else:
        ordinary = rng.choice([-1, 1], dims) * np.exp(rng.uniform(-3, 3, dims))
        extreme = rng.choice([0.0, -0.0, 1, -1, 0.5, 1.5, -2.5, np.inf, -np.inf, np.nan], dims)
    return np.where(rng.random(dims) < 0.3, extreme, ordinary).astype(dtype)


def listed(numbers):
    return "{" + ",".join(map(str, numbers)) + "}"


def shape(name, dims):
    return f"{name}[{','.join(map(str, dims))}]"


def shape_of(array):
    return shape(NAMES[array.dtype], array.shape)


def tuple_of(shapes):
    return f"({', '.join(shapes)})"


def reducer(opcode, name):
    return f"""
    reducer {{
      a = {name}[] parameter(0)
      b = {name}[] parameter(1)
      ROOT r = {name}[] {opcode}(a, b)
    }}"""


def module(body, arguments, computations=""):
    """In `body`, the arguments are p0, p1, ..."""
    parameters = [f"p{i} = {shape_of(a)} parameter({i})" for i, a in enumerate(arguments)]
    return "\n".join(["HloModule test", computations, "ENTRY main {", *parameters, body, "}"])


def single(result, opcode, arguments, attributes="", computations=""):
    operands = ", ".join(f"p{i}" for i in range(len(arguments)))
    line = f"ROOT result = {result} {opcode}({operands})" + (attributes and f", {attributes}")
    return module(line, arguments, computations)


def assert_same(ours, theirs, ulps=0, context=""):
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), context
    name = NAMES[ours.dtype]
    if name[0] in "sup":
        np.testing.assert_array_equal(ours, theirs, err_msg=context)
        return
    limits = ml_dtypes.finfo(ours.dtype)
    wide = np.complex128 if name in COMPLEX else np.float64
    # The absolute part allows for subnormal results, which XLA flushes to zero.
    np.testing.assert_allclose(
        ours.astype(wide),
        theirs.astype(wide),
        rtol=ulps * float(limits.eps),
        atol=float(limits.smallest_normal) if ulps else 0,
        err_msg=context,
    )


def assert_agrees(oracle, text, arguments, ulps=0):
    assert_agrees_on_cores(oracle, text, [[argument] for argument in arguments], ulps)


def assert_agrees_on_cores(oracle, text, arguments, ulps=0, **cores):
    theirs, ours = (oracle.run(side, text, arguments, **cores) for side in ("cpu", "tpu"))
    assert theirs
    for our_copies, their_copies in zip(ours, theirs, strict=True):
        for our, their in zip(our_copies, their_copies, strict=True):
            assert_same(our, their, ulps, text)
