"""A child's main loop: runs each piece of code that it is sent, and answers with the outcome."""

import ast
import json
import os
import sys
import traceback

requests, answers = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
os.dup2(2, 1)
sys.path.pop(0)
names = {}

for line in requests:
    try:
        program = ast.parse(json.loads(line))
        last = program.body.pop().value if isinstance(program.body[-1], ast.Expr) else None
        exec(compile(program, "<test>", "exec"), names)
        value = last and eval(compile(ast.Expression(last), "<test>", "eval"), names)
        outcome = {"value": repr(value)}
    except BaseException as error:
        outcome = {"type": type(error).__name__, "traceback": traceback.format_exc()}
    print(json.dumps(outcome), file=answers, flush=True)
