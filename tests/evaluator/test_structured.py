"""Ops with attributes: each has a function that draws a random valid program."""

import json
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evaluator.programs import (
    DTYPES,
    assert_agrees,
    dimensions,
    generators,
    listed,
    movable_types,
    reducer,
    shape,
    single,
    small_array,
    tuple_of,
    wild_array,
)
from tpuready import _core

CASES = {}
number_types = st.sampled_from(["f32", "s32", "u8", "f64"])
ARGMAX = """
    reducer {
      a = f32[] parameter(0)
      i = s32[] parameter(1)
      b = f32[] parameter(2)
      j = s32[] parameter(3)
      more = pred[] compare(a, b), direction=GT
      same = pred[] compare(a, b), direction=EQ
      earlier = pred[] compare(i, j), direction=LT
      tie = pred[] and(same, earlier)
      first = pred[] or(more, tie)
      value = f32[] select(first, a, b)
      index = s32[] select(first, i, j)
      ROOT r = (f32[], s32[]) tuple(value, index)
    }"""


def case(function):
    """It gives the result's shape, the arguments, and maybe attributes and computations."""
    CASES[function.__name__.replace("_", "-")] = function
    return function


def some_axes(draw, rank):
    return [axis for axis in range(rank) if draw(st.booleans())]


def operand(draw, rng, **limits):
    name, dims = draw(movable_types), draw(dimensions(**limits))
    return name, dims, wild_array(rng, name, dims)


def starts(draw, rank):
    dtype = draw(st.sampled_from([np.int32, np.uint8, np.int64]))
    return [np.array(draw(st.integers(-2, 6))).astype(dtype) for _ in range(rank)]


def reduction(draw, name):
    """An associative op, and its identity."""
    identities = {"add": 0, "maximum": 0 if name == "u8" else -9, "minimum": 9}
    opcode = draw(st.sampled_from(list(identities)))
    return reducer(opcode, name), np.array(identities[opcode], DTYPES[name])


@case
def broadcast(draw, rng):
    name, dims = draw(movable_types), draw(dimensions())
    axes = some_axes(draw, len(dims))
    argument = wild_array(rng, name, [dims[axis] for axis in axes])
    return shape(name, dims), [argument], f"dimensions={listed(axes)}"


@case
def iota(draw, rng):
    dims = draw(dimensions(min_rank=1))
    return shape(draw(number_types), dims), [], f"iota_dimension={rng.integers(len(dims))}"


@case
def reshape(draw, rng):
    name, dims, argument = operand(draw, rng)
    return shape(name, [math.prod(dims[1:]), 1, *dims[:1]]), [argument]


@case
def transpose(draw, rng):
    name, dims, argument = operand(draw, rng)
    order = rng.permutation(len(dims))
    return shape(name, [dims[axis] for axis in order]), [argument], f"dimensions={listed(order)}"


@case
def reverse(draw, rng):
    name, dims, argument = operand(draw, rng)
    return shape(name, dims), [argument], f"dimensions={listed(some_axes(draw, len(dims)))}"


@case
def slice(draw, rng):
    name, dims, argument = operand(draw, rng, min_rank=1)
    ranges = [range(*sorted(rng.integers(size + 1, size=2)), rng.integers(1, 4)) for size in dims]
    text = listed(f"[{r.start}:{r.stop}:{r.step}]" for r in ranges)
    return shape(name, map(len, ranges)), [argument], f"slice={text}"


@case
def dynamic_slice(draw, rng):
    name, dims, argument = operand(draw, rng, min_rank=1, min_size=1)
    sizes = [rng.integers(1, size + 1) for size in dims]
    arguments = [argument, *starts(draw, len(dims))]
    return shape(name, sizes), arguments, f"dynamic_slice_sizes={listed(sizes)}"


@case
def dynamic_update_slice(draw, rng):
    name, dims, argument = operand(draw, rng, min_rank=1, min_size=1)
    update = wild_array(rng, name, [rng.integers(1, size + 1) for size in dims])
    return shape(name, dims), [argument, update, *starts(draw, len(dims))]


@case
def concatenate(draw, rng):
    name, dims = draw(movable_types), draw(dimensions(min_rank=1))
    axis = rng.integers(len(dims))
    sizes = draw(dimensions(min_rank=1))
    parts = [wild_array(rng, name, [*dims[:axis], size, *dims[axis + 1 :]]) for size in sizes]
    return shape(name, np.concatenate(parts, axis).shape), parts, f"dimensions={listed([axis])}"


@case
def pad(draw, rng):
    name, dims, argument = operand(draw, rng, min_rank=1, max_rank=3)
    texts, sizes = [], []
    for size in dims:
        interior = rng.integers(3)
        spread = size + max(size - 1, 0) * interior
        low = rng.integers(-min(spread, 2), 3)
        high = rng.integers(-min(spread + min(low, 0), 2), 3)
        texts.append(f"{low}_{high}_{interior}")
        sizes.append(low + spread + high)
    return shape(name, sizes), [argument, wild_array(rng, name, [])], f"padding={'x'.join(texts)}"


def indexing(draw, rng):
    """The geometry that gather and scatter share."""
    dims = draw(dimensions(min_rank=1, max_rank=3, min_size=1))
    roles = [draw(st.sampled_from(["window", "collapsed", "batch"])) for _ in dims]
    roles[rng.integers(len(dims))] = draw(st.sampled_from(["collapsed", "window"]))
    axes = {role: [a for a, own in enumerate(roles) if own == role] for role in set(roles)}
    window, collapsed, batch = (axes.get(role, []) for role in ("window", "collapsed", "batch"))
    sizes = [rng.integers(1, size + 1) if a in window else 1 for a, size in enumerate(dims)]
    index_map = list(rng.permutation(window + collapsed))[: rng.integers(1, 4)]

    batch_dims = [dims[axis] for axis in batch] + draw(dimensions(max_rank=2, min_size=1))
    vector = rng.integers(len(batch_dims) + 1)
    implicit = len(index_map) == 1 and vector == len(batch_dims) and draw(st.booleans())
    index_dims = [
        *batch_dims[:vector],
        *([] if implicit else [len(index_map)]),
        *batch_dims[vector:],
    ]
    indices = np.array(rng.integers(-1, 5, index_dims), np.int32)
    index_batch = [axis + (axis >= vector) for axis in range(len(batch))]

    offsets = sorted(rng.permutation(len(batch_dims) + len(window))[: len(window)])
    windowed = list(batch_dims)
    for offset, axis in zip(offsets, window, strict=True):
        windowed.insert(offset, sizes[axis])
    numbers = [*map(listed, (offsets, collapsed, index_map, batch, index_batch)), vector]
    return dims, indices, windowed, sizes, numbers


@case
def gather(draw, rng):
    name = draw(movable_types)
    dims, indices, windowed, sizes, numbers = indexing(draw, rng)
    attributes = (
        "offset_dims={}, collapsed_slice_dims={}, start_index_map={}, operand_batching_dims={}, "
        "start_indices_batching_dims={}, index_vector_dim={}, slice_sizes={}"
    ).format(*numbers, listed(sizes))
    return shape(name, windowed), [wild_array(rng, name, dims), indices], attributes


@case
def scatter(draw, rng):
    name = draw(number_types)
    dims, indices, windowed, _, numbers = indexing(draw, rng)
    attributes = (
        "update_window_dims={}, inserted_window_dims={}, scatter_dims_to_operand_dims={}, "
        "input_batching_dims={}, scatter_indices_batching_dims={}, index_vector_dim={}, "
        "to_apply=reducer"
    ).format(*numbers)
    arguments = [small_array(rng, name, dims), indices, small_array(rng, name, windowed)]
    return shape(name, dims), arguments, attributes, reduction(draw, name)[0]


@case
def reduce(draw, rng):
    name, dims = draw(number_types), draw(dimensions())
    axes = some_axes(draw, len(dims))
    kept = [size for axis, size in enumerate(dims) if axis not in axes]
    attributes = f"dimensions={listed(axes)}, to_apply=reducer"
    if draw(st.booleans()):
        computation, identity = reduction(draw, name)
        return shape(name, kept), [small_array(rng, name, dims), identity], attributes, computation
    arguments = [small_array(rng, "f32", dims), small_array(rng, "s32", dims)]
    arguments += [np.array(-np.inf, np.float32), np.array(0, np.int32)]
    return tuple_of([shape("f32", kept), shape("s32", kept)]), arguments, attributes, ARGMAX


@case
def reduce_window(draw, rng):
    name, dims = draw(number_types), draw(dimensions(min_rank=1, max_rank=3, min_size=1))
    size, stride, spacing, dilation = rng.integers(1, 3, (4, len(dims)), endpoint=True)
    low, high = rng.integers(3, size=(2, len(dims)))
    room = (np.array(dims) - 1) * spacing + 1 + low + high - ((size - 1) * dilation + 1)
    fields = {
        "size": size,
        "stride": stride,
        "pad": map("{}_{}".format, low, high),
        "lhs_dilate": spacing,
        "rhs_dilate": dilation,
    }
    window = " ".join(f"{key}={'x'.join(map(str, values))}" for key, values in fields.items())
    computation, identity = reduction(draw, name)
    return (
        shape(name, np.maximum(room // stride + 1, 0)),
        [small_array(rng, name, dims), identity],
        f"window={{{window}}}, to_apply=reducer",
        computation,
    )


@case
def dot(draw, rng):
    name = draw(st.sampled_from(["f32", "s32", "f64", "c64", "u8"]))
    batch, summed, *free = (draw(dimensions(max_rank=2)) for _ in range(4))
    arguments, attributes, result = [], [], list(batch)
    for side, own in zip(("lhs", "rhs"), free, strict=True):
        dims = batch + summed + own
        order = list(rng.permutation(len(dims)))
        arguments.append(small_array(rng, name, [dims[axis] for axis in order]))
        places = [order.index(axis) for axis in range(len(batch + summed))]
        attributes.append(f"{side}_batch_dims={listed(places[: len(batch)])}")
        attributes.append(f"{side}_contracting_dims={listed(places[len(batch) :])}")
        result += [dims[axis] for axis in order if axis >= len(places)]
    return shape(name, result), arguments, ", ".join(attributes)


@case
def sort(draw, rng):
    name, dims = draw(number_types), draw(dimensions(min_rank=1, max_rank=3, min_size=1))
    axis = rng.integers(len(dims))
    dims[axis] = rng.integers(1, 70)
    comparator = f"""
    before {{
      a = {name}[] parameter(0)
      b = {name}[] parameter(1)
      i = s32[] parameter(2)
      j = s32[] parameter(3)
      ROOT r = pred[] compare(a, b), direction={draw(st.sampled_from(["LT", "GT"]))}
    }}"""
    return (
        tuple_of([shape(name, dims), shape("s32", dims)]),
        [small_array(rng, name, dims), wild_array(rng, "s32", dims)],
        f"dimensions={listed([axis])}, is_stable=true, to_apply=before",
        comparator,
    )


@case
def topk(draw, rng):
    name, dims = draw(number_types), draw(dimensions(min_rank=1, max_rank=2, min_size=1))
    kept = [*dims[:-1], rng.integers(1, dims[-1] + 1)]
    result = tuple_of([shape(name, kept), shape("s32", kept)])
    return result, [small_array(rng, name, dims)], f"k={kept[-1]}, largest=true"


def test_no_structured_op_goes_untested():
    roles = ("movement", "reduction", "heavy")
    assert set(CASES) == {op["name"] for op in json.loads(_core.op_table()) if op["role"] in roles}


@pytest.mark.parametrize("opcode", CASES)
@settings(max_examples=40)
@given(data=st.data(), rng=generators)
def test_op_agrees(oracle, opcode, data, rng):
    result, arguments, *rest = CASES[opcode](data.draw, rng)
    assert_agrees(oracle, single(result, opcode, arguments, *rest), arguments)
