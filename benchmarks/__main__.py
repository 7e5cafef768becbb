"""python -m benchmarks [--check | --list] [FILTER ...]"""

import argparse
import pkgutil
import sys
import tempfile
import traceback
from importlib import import_module
from pathlib import Path

from benchmarks import cases as package
from benchmarks import report
from benchmarks.harness import Run, Unavailable, verdict


def all_cases():
    """The cases of every module in `cases/` that offers some."""
    names = [f"{package.__name__}.{each.name}" for each in pkgutil.iter_modules(package.__path__)]
    return [case for name in names for case in getattr(import_module(name), "cases", list)()]


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("filters", nargs="*", help="run the cases whose name holds any of these")
    parser.add_argument("--list", action="store_true", help="print the cases' names")
    parser.add_argument(
        "--check", action="store_true", help="only compare answers, on small data; write nothing"
    )
    options = parser.parse_args()

    cases = all_cases()
    filters = [text.lower() for text in options.filters] or [""]
    chosen = [case for case in cases if any(text in case.name.lower() for text in filters)]
    if not chosen:
        parser.error("no case matches: --list prints their names")
    if options.list:
        print(*(case.name for case in chosen), sep="\n")
        return

    failed, missed = [], []
    for case in chosen:
        print(case.name, flush=True)
        try:
            with tempfile.TemporaryDirectory() as folder:
                row = case.measure(Run(options.check, Path(folder)), *case.arguments)
        except Unavailable as reason:
            row = {"Met": f"skipped: {reason}"}
        except Exception as error:  # One broken case must not cost the others their results.
            traceback.print_exc()
            failed.append(case.name)
            row = {"Met": f"**failed**: {type(error).__name__}"}
        print("    " + " | ".join(f"{column}: {cell}" for column, cell in row.items()), flush=True)
        if row.get("Met") == verdict(False):
            missed.append(case.name)
        if not options.check:
            report.record(case, row, cases)
    if missed:
        print("Targets missed:", *missed, sep="\n  ")
    if failed:
        sys.exit("Failed:\n  " + "\n  ".join(failed))


if __name__ == "__main__":
    main()
