"""What the shims' rules share: their form, and telling operands from options."""

from collections.abc import Callable, Sequence

# A rule acts on a command's arguments. It returns those to run the real command with, or None
# once it has held the command back, or raises the refusal.
Rule = Callable[[list[str]], list[str] | None]


def operands(arguments: Sequence[str], takes_value: Callable[[str], bool]) -> list[str]:
    """The arguments that are neither options nor their values. A URL is never a value."""
    found = []
    is_value = False
    for argument in arguments:
        if argument.startswith("-") and argument != "-":
            is_value = "=" not in argument and takes_value(argument)
            continue
        if not is_value or argument.startswith(("gs://", "s3://")):
            found.append(argument)
        is_value = False
    return found
