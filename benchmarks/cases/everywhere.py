"""Inputs that nothing was tuned to: other shapes, data, containers and settings.

Where a rival computes the same answer, the target is not to lose. Elsewhere the nearest tuned
neighbour stands in, with a target only if the two should cost about the same.
"""

from benchmarks.cases import varied_linear, varied_local, varied_output
from benchmarks.harness import Case


def cases():
    for part in (varied_linear, varied_local, varied_output):
        for work, measure, *arguments in part.rows():
            yield Case("everywhere", work, measure, tuple(arguments))
