"""How the value of one line is followed through its file."""

import textwrap

import pytest

from tpuready.flow import uses_of


def uses(source):
    """From the line marked `# READ`, by the marks of their own lines."""
    lines = textwrap.dedent(source).splitlines()
    marks = {n: line.partition("# ")[2] for n, line in enumerate(lines, 1) if "# " in line}
    (read,) = [number for number, mark in marks.items() if "READ" in mark]
    return [
        (
            use["kind"],
            marks.get(use["line"]),
            [mark for n, mark in marks.items() if any(a <= n <= b for a, b in use["decides"])],
        )
        for use in uses_of("\n".join(lines), read)
    ]


def test_a_metric_is_followed_out_of_its_function_and_into_a_branch():
    assert uses("""
        def evaluate():
            for x in loader:
                total += loss(x).item()  # READ
            return total / len(loader), xm.mesh_reduce("n", total, sum)

        def save():
            xm.rendezvous("saved")  # inside

        def train():
            own, whole = evaluate()
            if whole < best:
                save()
            if own < best:  # test
                save()
            xm.rendezvous("epoch")  # after
        """) == [("branch", "test", ["inside"])]


def test_a_counter_that_the_value_drives_decides_about_the_whole_loop():
    assert uses("""
        for epoch in range(9):
            step()  # before
            if model.loss().item() < self.best:  # READ
                self.bad = 0
            else:
                self.bad += 1
            if self.bad > 2:  # test
                break
        finish()  # after
        """) == [("branch", "READ", []), ("branch", "test", ["before", "READ", "test"])]


def test_a_return_decides_about_the_rest_of_its_function():
    assert uses("""
        def train():
            start()  # before
            loss = tensor.item()  # READ
            if loss < 0.1:  # test
                return
            finish()  # after
        """) == [("branch", "test", ["after"])]


@pytest.mark.parametrize(
    "between",
    [
        'score = xm.mesh_reduce("score", score, mean)',
        'if world > 1: score = xm.mesh_reduce("score", score, mean)',
        "score = torch.tensor(score); dist.all_reduce(score)",
        "score = accelerator.gather(torch.tensor(score)).mean()",
        "score = average(score)",
        "score = helper(score)",
        "score = from_star_import(score)",
        "np.save(path, score); score = np.mean(xm.all_gather(score))",
        "score = len(score)",
        "score = 0",
    ],
)
def test_a_value_that_is_no_longer_the_cores_own_is_dropped(between):
    source = """
        import numpy as np
        from utils import helper
        def average(value):
            return xm.mesh_reduce("value", value, np.mean)
        score = tensor.item()  # READ
        {}
        xm.master_print(score)  # shown
        if score > best:  # test
            pass
        """
    assert [kind for kind, *_ in uses(source.format("pass"))] == ["report", "branch"]
    assert uses(source.format(between)) == []


@pytest.mark.parametrize(
    ("statement", "kinds"),
    [
        ("if math.isnan(score): stop()", []),
        ("if not torch.isfinite(score): stop()", []),
        ("stopper(score)\nif stopper.is_done: stop()", ["branch"]),
        ("if stopper.step(score): stop()", ["branch"]),
        ("def half(it): return it / 2\nif half(score) < 1: stop()", ["branch"]),
        ("print(score)", []),
        ('xm.master_print(f"core {rank}: {score}")', []),
        ("if xm.is_master_ordinal(): wandb.log({'score': score})", ["report"]),
        ("accelerator.print(score)", ["report"]),
        ("scheduler.step(score)", ["schedule"]),
        ("scores.append(score)", ["keep"]),
        ("scores.append(score.item())", []),
    ],
)
def test_what_counts_as_a_use(statement, kinds):
    assert [
        kind
        for kind, *_ in uses(f"score = it.item()  # READ\nscores = stopper = None\n{statement}")
    ] == kinds


def test_a_read_inside_the_call_of_a_function_that_reduces_goes_nowhere():
    assert not uses("""
        def average(value):
            return xm.mesh_reduce("value", value, mean)
        xm.master_print(average(total.item()))  # READ
        """)


def test_a_read_of_what_an_imported_function_returns_is_followed():
    source = "import toy\nloss = toy.loss().item()  # READ\nxm.master_print(loss)  # shown"
    assert uses(source) == [("report", "shown", [])]


def test_a_file_that_is_no_python_has_no_uses():
    assert uses_of("def (", 1) == uses_of("x = \0", 1) == uses_of("", 1) == []
