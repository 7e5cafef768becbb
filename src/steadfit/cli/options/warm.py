"""`steadfit warm`, which has no options."""

from steadfit.cli.options.shared import command


def warm() -> None:
    """Compile everything now, on all cores, so that no later call waits."""
    command("warm").warm()
