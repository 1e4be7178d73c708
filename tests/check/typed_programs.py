"""Small programs on both sides of each row of core/rules/refusals.cpp, as HLO text."""

import re

DOT = "lhs_contracting_dims={1}, rhs_contracting_dims={0}"
GROUPS = "replica_groups={{0,1,2,3}}"


def program(result, op, *operands, tail="", reducer=None, before=""):
    """`op` on parameters of these shapes, or on what `before` makes of them if it has brackets."""
    names = ", ".join(f"p{i}" for i in range(len(operands)))
    lines = [f"p{i} = {shape} parameter({i})" for i, shape in enumerate(operands)]
    lines += [before, f"ROOT r = {result} {op if '(' in op else f'{op}({names})'}"]
    lines[-1] += f", {tail}" * bool(tail) + ", to_apply=reducer" * bool(reducer)
    helper = scalar_function("reducer", result.partition("[")[0], reducer) if reducer else ""
    return "\n".join(["HloModule m", helper, "ENTRY main {", *lines, "}"])


def scalar_function(name, kind, op):
    root = "pred[] compare(a, b), direction=GE" if op == "compare" else f"{kind}[] {op}(a, b)"
    return f"{name} {{\na = {kind}[] parameter(0)\nb = {kind}[] parameter(1)\nROOT c = {root}\n}}"


def elementwise(op, arity):
    return lambda t: program(f"{t}[8]", op, *[f"{t}[8]"] * arity)


def collective(op, result, tail="", reducer=None):
    return lambda t: program(f"{t}[{result}]", op, f"{t}[8]", tail=tail, reducer=reducer)


def resize(target, size):
    tail = f'custom_call_target="{target}", backend_config="\\"01\\""'
    return lambda t: program(f"{t}[1,{size},{size},4]", "custom-call", f"{t}[1,4,4,4]", tail=tail)


def pooling_gradient(t):
    tail = "window={size=2 stride=2}, select=larger, scatter=sum"
    text = program(f"{t}[8]", "select-and-scatter", f"{t}[8]", f"{t}[4]", f"{t}[]", tail=tail)
    helpers = scalar_function("larger", t, "compare") + scalar_function("sum", t, "add")
    return text.replace("ENTRY", f"{helpers}\nENTRY")


def scatter(t, updates=None):
    tail = (
        "update_window_dims={}, inserted_window_dims={0}, scatter_dims_to_operand_dims={0}, "
        "index_vector_dim=1"
    )
    operands = f"{t}[8]", "s32[2,1]", f"{updates or t}[2]"
    return program(f"{t}[8]", "scatter", *operands, tail=tail, reducer="add")


def batch_norm(t, scale):
    result, tail = f"({t}[8,8], {t}[8], {t}[8])", "epsilon=0.001, feature_index=1"
    return program(result, "batch-norm-training", f"{t}[8,8]", *[f"{scale}[8]"] * 2, tail=tail)


def bits_of_a_double(t):
    before = f"bits = {t}[8] bitcast-convert(p0)"
    return program(f"{t}[8]", "and(bits, p1)", "f64[8]", f"{t}[8]", before=before)


def fft(t):
    result, tail = {"f32": "c64", "f64": "c128"}[t], "fft_type=RFFT, fft_length={8}"
    return program(f"{result}[5]", "fft", f"{t}[8]", tail=tail)


def lu(t):
    tail = 'custom_call_target="LuDecomposition"'
    return program(f"({t}[2,2], s32[2], s32[2])", "custom-call", f"{t}[2,2]", tail=tail)


# The types to try, and the program for each.
_FAMILIES = {
    "dot": ("s64 u64 f64 s8", lambda t: program(f"{t}[8,8]", "dot", *[f"{t}[8,8]"] * 2, tail=DOT)),
    "convolution": (
        "s64 f16",
        lambda t: program(
            f"{t}[8,8]", "convolution", *[f"{t}[8,8]"] * 2, tail="dim_labels=bf_io->bf"
        ),
    ),
    "bilinear": ("f64 u8", resize("ResizeBilinear", 8)),
    "nearest-gradient": ("s64 c64", resize("ResizeNearestGrad", 2)),
    "fft": ("f32 f64", fft),
    "pooling-gradient": ("f32 f64", pooling_gradient),
    "lu": ("bf16 f32 f64", lu),
    "bits": ("s64 u64", bits_of_a_double),
    "clamp": ("c64 s64", elementwise("clamp", 3)),
    "add": ("c128 u8", elementwise("add", 2)),
    "divide": ("c64 c128", elementwise("divide", 2)),
    "convert": ("c128", lambda t: program(f"{t}[8]", "convert", "c64[8]")),
    "scatter": ("s64 c128", scatter),
    "sum": ("s64 u64 f64 c64", collective("all-reduce", 8, GROUPS, "add")),
    "maximum": ("s32 s64 f64", collective("all-reduce", 8, GROUPS, "maximum")),
    "reduce-scatter": (
        "f32 s64 f64",
        collective("reduce-scatter", 2, GROUPS + ", dimensions={0}", "add"),
    ),
    "mixed-add": ("bf16 f64", lambda t: program(f"{t}[]", "add", f"{t}[]", "f32[]")),
    "mixed-dot": ("f64", lambda t: program(f"{t}[8,8]", "dot", f"{t}[8,8]", "f32[8,8]", tail=DOT)),
    "mixed-batch-norm": ("bf16 f32", lambda t: batch_norm(t, "f32")),
    "mixed-pad": (
        "f16",
        lambda t: program(f"{t}[10]", "pad", f"{t}[8]", "f32[]", tail="padding=1_1"),
    ),
    "dead-code": (
        "f64",
        lambda t: program(
            "f32[8]", "negate(p1)", f"{t}[8]", "f32[8]", before="x = f64[8] add(p0, p1)"
        ),
    ),
}

PROGRAMS = {
    f"{name}-{kind}": re.sub(r"\n+", "\n", make(kind))
    for name, (kinds, make) in _FAMILIES.items()
    for kind in kinds.split()
}
