"""Constants, calls, loops and collectives, and values too large to be computed at once."""

import json
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evaluator.programs import (
    DTYPES,
    assert_agrees,
    assert_agrees_on_cores,
    generators,
    listed,
    module,
    reducer,
    shape,
    single,
    small_array,
    wild_array,
)
from tpuready import _core

CONTROL = """
    double {
      x = s32[3] parameter(0)
      ROOT y = s32[3] add(x, x)
    }
    flip {
      x = s32[3] parameter(0)
      ROOT y = s32[3] reverse(x), dimensions={0}
    }
    keep {
      x = s32[3] parameter(0)
      ROOT y = s32[3] copy(x)
    }
    more {
      state = (s32[], s32[3]) parameter(0)
      count = s32[] get-tuple-element(state), index=0
      limit = s32[] constant(3)
      ROOT go = pred[] compare(count, limit), direction=LT
    }
    round {
      state = (s32[], s32[3]) parameter(0)
      count = s32[] get-tuple-element(state), index=0
      x = s32[3] get-tuple-element(state), index=1
      y = s32[3] conditional(count, x, x, x), branch_computations={double, flip, keep}
      one = s32[] constant(1)
      next = s32[] add(count, one)
      ROOT new = (s32[], s32[3]) tuple(next, y)
    }"""
CONTROL_ENTRY = """
    start = (s32[], s32[3]) tuple(p0, p1)
    end = (s32[], s32[3]) while(start), condition=more, body=round
    x = s32[3] get-tuple-element(end), index=1
    chosen = s32[3] conditional(p2, x, p1), true_computation=flip, false_computation=double
    called = s32[3] call(chosen), to_apply=double
    held = s32[3] opt-barrier(called)
    order = token[] after-all()
    after = s32[3] add-dependency(held, order)
    replica = u32[] replica-id()
    partition = u32[] partition-id()
    ROOT all = (s32[3], u32[], u32[]) tuple(after, replica, partition)"""
COLLECTIVES = ["all-gather", "all-reduce", "all-to-all", "collective-permute", "reduce-scatter"]


def test_no_control_op_or_collective_goes_untested():
    table = json.loads(_core.op_table())
    used = set(re.findall(r" ([a-z-]+)\(", CONTROL + CONTROL_ENTRY))
    assert {op["name"] for op in table if op["role"] == "control"} <= used
    assert {op["name"] for op in table if op["role"] == "collective"} == set(COLLECTIVES)


@settings(max_examples=15)
@given(rng=generators)
def test_calls_loops_and_branches(oracle, rng):
    kinds = [("s32", []), ("s32", [3]), ("pred", [])]
    arguments = [[small_array(rng, *kind) for _ in range(4)] for kind in kinds]
    text = module(CONTROL_ENTRY, [copies[0] for copies in arguments], CONTROL)
    assert_agrees_on_cores(oracle, text, arguments, replicas=4)


@pytest.mark.parametrize("name", DTYPES)
@pytest.mark.parametrize("layout", ["{1,0}", "{0,1}"])
def test_constants(oracle, name, layout):
    values = np.abs(small_array(np.random.default_rng(1), "s32", [2, 3]))
    spell = {"c": "({}, -1)".format, "p": lambda n: str(n % 2)}.get(name[0], str)
    literal = listed(listed(map(spell, row)) for row in values)
    body = f"""
    constant = {name}[2,3]{layout} constant({literal})
    ROOT result = {name}[3,2] transpose(constant), dimensions={{1,0}}"""
    assert_agrees(oracle, module(body, []), [])


@pytest.mark.parametrize("opcode", COLLECTIVES)
@settings(max_examples=12)
@given(
    rng=generators,
    size=st.sampled_from([8, 4, 2]),
    name=st.sampled_from(["f32", "s32", "u8"]),
    axis=st.integers(0, 1),
    reduction=st.sampled_from(["add", "maximum"]),
)
def test_collectives(oracle, opcode, rng, size, name, axis, reduction):
    groups = rng.permutation(8).reshape(-1, size)
    dims, result = [8, 16], [8, 16]
    attributes = [f"replica_groups={listed(map(listed, groups))}"]
    if opcode == "collective-permute":
        pairs = np.stack([rng.permutation(8), rng.permutation(8)], 1)[: size - 1]
        attributes = [f"source_target_pairs={listed(map(listed, pairs))}"]
    elif opcode != "all-reduce":
        attributes.append(f"dimensions={listed([axis])}")
        result[axis] = int(
            dims[axis] * {"all-gather": size, "reduce-scatter": 1 / size}.get(opcode, 1)
        )
    reduces = "reduce" in opcode
    attributes += ["to_apply=reducer"] * reduces
    copies = [small_array(rng, name, dims) for _ in range(8)]
    computations = reducer(reduction, name) * reduces
    text = single(shape(name, result), opcode, copies[:1], ", ".join(attributes), computations)
    assert_agrees_on_cores(oracle, text, [copies], replicas=8)


@settings(max_examples=3)
@given(rng=generators)
def test_large_cheap_work_is_exact_when_it_is_read(oracle, rng):
    arguments = [small_array(rng, "s32", [700, 900]), wild_array(rng, "s32", [900])]
    body = """
    spread = s32[700,900] broadcast(p1), dimensions={1}
    product = s32[700,900] multiply(p0, spread)
    turned = s32[900,700] transpose(product), dimensions={1,0}
    zero = s32[] constant(0)
    total = s32[900] reduce(turned, zero), dimensions={1}, to_apply=reducer
    ROOT both = (s32[900,700], s32[900]) tuple(turned, total)"""
    assert_agrees(oracle, module(body, arguments, reducer("add", "s32")), arguments)
