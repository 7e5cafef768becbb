"""Keeps each case's latest row in results.json, and writes the tables of docs/performance.md.

The page is for users, so it has the measurements and the losses. Targets stay in results.json.
"""

import json
import os
import platform
import re
from functools import cache
from importlib.metadata import distributions
from pathlib import Path

import psutil

from benchmarks import CPUINFO, IS_HELD_TO_AVX2, r
from steadfit._base.threads import thread_count

RESULTS = Path(__file__).with_name("results.json")
PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
MARKED = re.compile(r"(<!-- table: (\S+) -->\n).*?(<!-- end -->)", re.DOTALL)
PACKAGES = (
    "steadfit numpy scipy numba scikit-learn statsmodels pandas polars matplotlib dask "
    "fastlowess fastloess kernelsmooth renewable-huber pyfixest skglm mgwr stl-rs"
)


def record(case, row, cases):
    """Store one row, drop those of cases that no longer exist, and rewrite the page."""
    stored = {"setups": [], "rows": {}}
    if RESULTS.exists():
        stored = json.loads(RESULTS.read_text("utf-8"))
    rows = {
        name: (stored["setups"][entry["setup"]], entry["cells"])
        for name, entry in stored["rows"].items()
    }
    rows[case.name] = _setup(), row
    measured = [(case, *rows[case.name]) for case in cases if case.name in rows]

    setups = []
    entries, tables = {}, {}
    for each, setup, cells in measured:
        if setup not in setups:
            setups.append(setup)
        entries[each.name] = {"setup": setups.index(setup), "cells": cells}
    for each, setup, cells in measured:
        mark = f" (set-up {setups.index(setup) + 1})" if len(setups) > 1 else ""
        shown = {name: cell for name, cell in cells.items() if name not in ("Target", "Met")}
        tables.setdefault(each.table, []).append({"Work": each.work + mark, **(shown or cells)})
    tables["setups"] = [{"Set-up": str(i + 1), **setup} for i, setup in enumerate(setups)]
    tables["losses"] = [
        {"Work": each.work, "Against": cells["Against"], "Result": cells["Result"]}
        for each, _, cells in measured
        if cells.get("Result", "").endswith("as long") and cells.get("Target", "").endswith("fast")
    ]

    text = json.dumps({"setups": setups, "rows": entries}, indent=1, ensure_ascii=False)
    RESULTS.write_text(text + "\n", "utf-8")
    page = MARKED.sub(lambda m: m[1] + _table(tables.get(m[2])) + m[3], PAGE.read_text("utf-8"))
    PAGE.write_text(page, "utf-8")


def _table(rows):
    if not rows:
        return "None.\n"
    columns = list(dict.fromkeys(key for row in sorted(rows, key=len, reverse=True) for key in row))
    lines = [columns, ["---"] * len(columns), *([row.get(c, "") for c in columns] for row in rows)]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


@cache
def _setup():
    model = re.search(r"model name\s*: (.*)", CPUINFO)
    installed = {package.name.replace("_", "-"): package.version for package in distributions()}
    software = [f"Python {platform.python_version()}", *r.versions()]
    software += [f"{name} {installed[name]}" for name in PACKAGES.split() if name in installed]
    return {
        "Hardware": f"{model[1] if model else platform.processor()}, {os.cpu_count()} logical "
        f"cores ({thread_count()} used), {psutil.virtual_memory().total / 2**30:.0f} GiB, "
        f"{platform.system()} {platform.machine()}" + ", held to AVX2" * IS_HELD_TO_AVX2,
        "Software": ", ".join(software),
    }
