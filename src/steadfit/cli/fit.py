"""`steadfit fit`: one model on one table, with its summary and its worst outliers."""

from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from typing import Any, NamedTuple

import steadfit
from steadfit._base.errors import InputError
from steadfit._base.interval import check_request
from steadfit.analysis.fitting import Fit, Plan, setting_names
from steadfit.cli.console import note, show, show_json, working
from steadfit.cli.design import Choice, narrow
from steadfit.cli.fit_results import Results
from steadfit.cli.options.settings import option_for
from steadfit.cli.outputs import check_destinations, write_rows
from steadfit.frames.masks import names_in
from steadfit.registry import MODELS
from steadfit.tables import Reading, Table, open_table
from steadfit.tables.columns import read_column


class Roles(NamedTuple):
    """What the user wants of each column, by its name or position."""

    y: str | None
    x: list[str]
    formula: str | None
    weights: str | None
    counts: str | None
    clusters: list[str]
    id: str | None

    def wanted(self) -> list[str]:
        """The names that show which row is the header."""
        return [str(self.y), *self.x] if self.formula is None else names_in(self.formula)


def fit(
    file: str,
    reading: Reading,
    roles: Roles,
    *,
    kind: str,
    settings: dict[str, Any],
    level: float,
    as_json: bool,
    out: str | None,
    save: str | None,
    report: str | None,
) -> None:
    """Fit, write the files that were asked for, and print the result."""
    check_destinations([file], out=out, save=save, report=report)
    check_request(level)
    if as_json and out == "-":
        raise InputError("--json and --out - cannot share standard output.")
    with ThreadPoolExecutor(1) as loader:  # Polars reads without the GIL, so code loads meanwhile.
        loading = loader.submit(_load_code, kind, settings, roles)
        table = open_table(file, reading, roles.wanted(), verbatim=out is not None, tell=note)
    loading.result()
    fitted = _fit(table, roles, kind, settings, will_save=bool(save))
    ids = None if roles.id is None else read_column(table, table.find(roles.id), "category")
    with working("Summing up"):
        results = Results(fitted, table, level, ids)

    if out:
        write_rows(table, results.columns(), out)
    if save:
        steadfit.save(fitted, save)
        note(f"Saved the model to {save}{'' if fitted.is_linear else ', with its training rows'}.")
    if report:
        with working("Drawing"):
            results.write_report(report)
    if as_json:
        show_json(results.as_json())
    elif out != "-":
        show(results.as_text())


def _load_code(kind: str, settings: dict[str, Any], roles: Roles) -> None:
    """Import the model and the parser, and refuse an option that the model lacks."""
    if roles.formula is not None:
        import_module("formulaic")
    known = setting_names(MODELS[kind])
    stray = [option_for(name) for name in settings if name not in known]
    stray += ["--cluster"] * (bool(roles.clusters) and "span" in known)
    stray += ["--counts"] * (roles.counts is not None and "span" in known)
    if stray:
        raise InputError(f"{stray[0]} does not apply to --model {kind}.")
    if "coordinates" in known and "coordinates" not in settings:
        raise InputError(f"--model {kind} needs --coordinates LON LAT.")
    if "lags" in settings and settings.get("covariance") != "hac":
        raise InputError("--lags goes with --covariance hac.")


def _fit(table: Table, roles: Roles, kind: str, settings: dict[str, Any], will_save: bool) -> Fit:
    """The fit, with `table` narrowed to its rows."""
    choice = Choice(table)
    weights, counts = (
        name and choice.read(name, "number") for name in (roles.weights, roles.counts)
    )
    if "coordinates" in settings:
        places = [choice.read(name, "number") for name in settings["coordinates"]]
        settings = settings | {"coordinates": places}
    clusters = list(map(choice.read_labels, roles.clusters))
    plan = Plan(kind, settings, weights=weights, counts=counts, cluster=clusters)
    reserved = plan.named + ([] if roles.id is None else [table.find(roles.id)])
    if roles.formula is None:
        formula = choice.listed(str(roles.y), roles.x, reserved)
    else:
        formula = choice.written(roles.formula, reserved)
    design = plan.design(formula, choice.columns, choice.styles if will_save else None)
    del choice  # Whatever it copied is free for the fit.
    for text in design.notes:
        table.note(text)
    narrow(table, design.rows)
    if kind == "local":
        from steadfit.cli.effort import warn_if_slow

        rows, features = design.X.shape
        passes = 1 + max(settings.get("robust_iterations", 0), 0)
        warn_if_slow(settings, passes * rows, rows, features, "choose fewer columns or --model mm")
    with working("Fitting"):
        return plan.fit(design)
