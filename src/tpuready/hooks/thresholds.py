"""Recognises the tests that made-up numbers cannot be expected to pass."""

import ast
from types import FrameType

from tpuready.hooks.location import is_users_frame
from tpuready.hooks.syntax import nodes_in_file_of

# Of numpy.testing and torch.testing.
_TOLERANCE_MESSAGES = ("Not equal to tolerance", "are not close!")


def tests_magnitude(message: str, frame: FrameType, line: int) -> bool:
    """Whether this line asserts, or raises on, a float being large, small or close enough."""
    if any(text in message for text in _TOLERANCE_MESSAGES):
        return True
    if not is_users_frame(frame):
        return False

    def is_here(node: ast.stmt) -> bool:
        return node.lineno <= line <= (node.end_lineno or node.lineno)

    def is_float(node: ast.AST) -> bool:
        if isinstance(node, ast.Name):
            value = frame.f_locals.get(node.id, frame.f_globals.get(node.id))
            return isinstance(value, float) or "float" in str(getattr(value, "dtype", ""))
        return isinstance(node, ast.Constant) and isinstance(node.value, float)

    tests = []
    for node in nodes_in_file_of(frame):
        if isinstance(node, ast.Assert) and is_here(node):
            tests.append(node.test)
        if isinstance(node, ast.If):
            raises = [step for step in node.body + node.orelse if isinstance(step, ast.Raise)]
            tests += [node.test] if any(map(is_here, raises)) else []

    def compares_floats(node: ast.AST) -> bool:
        if isinstance(node, ast.Call):
            return ast.unparse(node.func).endswith(("allclose", "isclose"))
        return (
            isinstance(node, ast.Compare)
            and isinstance(node.ops[0], ast.Lt | ast.LtE | ast.Gt | ast.GtE)
            and any(map(is_float, ast.walk(node)))
        )

    return any(compares_floats(node) for test in tests for node in ast.walk(test))
