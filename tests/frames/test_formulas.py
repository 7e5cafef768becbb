"""A formula gives the matrix that patsy and R give, and is never run as code."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import patsy
import pytest

from steadfit.frames.columns import Columns
from steadfit.frames.design import build_design
from steadfit.frames.formula import parse_formula

rng = np.random.default_rng(0)
DATA = pd.DataFrame(
    {
        "x": rng.uniform(1, 9, 120),
        "z": rng.normal(size=120),
        "a": rng.choice(["Bath", "Leeds", "York"], 120),
        "b": rng.choice(["u", "v", "w", "x"], 120),
        "c": rng.random(120) < 0.5,
        "n": rng.choice([2, 9, 10], 120),
        "y": rng.normal(size=120),
    }
)


def design(text, data=DATA):
    table = Columns(data)

    def others(used):
        return [name for name in table.names if name not in used]

    return build_design(parse_formula(text, table.names, table.find, others), table)


def full_matrix(text, data=DATA):
    built = design(text, data)
    return np.c_[np.ones((len(built.X), int(built.has_intercept))), built.X]


@pytest.mark.parametrize(
    "terms",
    [
        "x + a",
        "a * x",
        "a + b - 1",
        "0 + x:a",
        "a:b",
        "a:b - 1",
        "a / b",
        "a * b * c",
        "a:b:c + x",
        "x + a:x + a:b:x",
        "(x + z + a)**2 - x:z",
        "C(n) * np.log(x)",
        "C(a, Treatment('York')) + I(x**2) + center(z)",
        "bs(x, df=5):a + a",
        "1",
    ],
)
def test_the_features_are_patsys(terms):
    ours, theirs = full_matrix(f"y ~ {terms}"), np.asarray(patsy.dmatrix(terms, DATA))
    assert ours.shape == theirs.shape
    # The terms may come in another order.
    distances = np.abs(ours[:, :, None] - theirs[:, None, :]).max(axis=0)
    assert distances.min(axis=0).max() < 1e-12


@pytest.mark.parametrize(
    ("terms", "names"),
    [
        ("x * a", ["x", "a=Leeds", "a=York", "x:a=Leeds", "x:a=York"]),
        ("c:x + log(x)", ["log(x)", "c=false:x", "c=true:x"]),
        ('C(a, ref="York") + C(n)', ["a=Bath", "a=Leeds", "n=9", "n=10"]),
        ("C(n, 10) - 1", ["n=10", "n=2", "n=9"]),
        ("factor(a, levels=c('York', 'Leeds'))", ["a=Leeds", "a=Bath"]),
        (
            "I(x**2) + {z + 1} + poly(z, 2)",
            ["I(x**2)", "I(z + 1)", "poly(z, 2)[1]", "poly(z, 2)[2]"],
        ),
        (". - a - b", ["x", "z", "c=true", "n"]),
    ],
)
def test_terms_are_named_as_they_were_written(terms, names):
    assert design(f"y ~ {terms}").encoding.features == names


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("I((x + 1)^2 + 1)", (DATA.x + 1) ** 2 + 1),
        ("I(x > 3 & z < 0 | c)", (DATA.x > 3) & (DATA.z < 0) | DATA.c),
        ("I(a == 'York')", DATA.a == "York"),
        ("I(a not in ['York', 'Bath'])", DATA.a == "Leeds"),
        ("where(n == 9, -x, 1e-3)", np.where(DATA.n == 9, -DATA.x, 1e-3)),
        ("sin(2*pi*x/12)", np.sin(2 * np.pi * DATA.x / 12)),
        ("log(x, 2)", np.log2(DATA.x)),
        ("scale(np.sqrt(x))", (DATA.x**0.5 - (DATA.x**0.5).mean()) / (DATA.x**0.5).std()),
        ("pmax(z, 0)", DATA.z.clip(0)),
    ],
)
def test_arithmetic(term, expected):
    np.testing.assert_allclose(design(f"y ~ {term}").X[:, 0], np.asarray(expected, float))


@pytest.mark.parametrize(
    "name",
    [
        "floor area",
        "Sepal.Length",
        "yield",
        "2020",
        "it's (m²)",
        "a`b",
        "pi",
        "µ",
        "_c0",
        "a~b",
        "#",
    ],
)
def test_any_name_can_be_used(name):
    quoted = "`" + name.replace("`", "``") + "`"
    built = design(f"y ~ {quoted} + log({quoted}):z", DATA.rename(columns={"x": name}))
    assert built.encoding.features == [name, f"log({name}):z"]
    np.testing.assert_allclose(built.X.T, [DATA.x, np.log(DATA.x) * DATA.z])
    if name in ("Sepal.Length", "yield", "pi", "µ"):
        bare = design(f"y ~ log({name})", DATA.rename(columns={"x": name}))
        np.testing.assert_allclose(bare.X[:, 0], np.log(DATA.x))


R = json.loads((Path(__file__).parents[1] / "fixtures" / "bases.json").read_text())


@pytest.mark.parametrize("term", R["terms"])
def test_polynomials_and_splines_are_rs_on_new_rows_too(term):
    built = design(f"x2 ~ {term}", {"x": R["x"], "x2": R["x"]})
    np.testing.assert_allclose(built.X[:5], R["terms"][term]["fitted"], atol=1e-11)
    new = built.encoding.matrix({"x": R["new"]})
    np.testing.assert_allclose(new, R["terms"][term]["new"], atol=1e-10)


def test_cr_spans_patsys_curves():
    ours, theirs = (
        full_matrix("y ~ cr(x, df=5)"),
        np.asarray(patsy.dmatrix("cr(x, df=5) - 1", DATA)),
    )
    np.testing.assert_allclose(ours @ np.linalg.lstsq(ours, theirs)[0], theirs, atol=1e-10)


def test_dates_count_days_and_can_be_compared():
    start = pd.Timestamp("2024-03-01") + pd.to_timedelta([9, 0, 40, 2], "D")
    frame = {"start": start, "end": start + pd.to_timedelta([1, 2, 3, 4], "D"), "y": [1, 2, 3, 4]}
    built = design("y ~ start + I(end - start) + I(start >= '2024-03-10')", frame)
    np.testing.assert_array_equal(built.X.T, [[9, 0, 40, 2], [1, 2, 3, 4], [1, 0, 1, 0]])
    assert "Read 'start' as days since 2024-03-01." in built.notes
    assert design("y ~ C(start)", frame).encoding.features[0] == "start=2024-03-03"


@pytest.mark.parametrize(
    "code",
    [
        "open('{file}', 'w')",
        "I(open('{file}', 'w').write('x'))",
        "__import__('pathlib').Path('{file}').touch()",
        "np.save('{file}', x)",
        "{{x.tofile('{file}')}}",
        "log(x, base=open('{file}', 'w'))",
        "I([open('{file}', 'w') for k in x])",
        "I((lambda: open('{file}', 'w'))())",
        "I(f\"{{open('{file}', 'w')}}\")",
        "I(x.__class__)",
        "I((x).real)",
        "I(x[0])",
        "I((z := x))",
        "sqrt(x, z)",
        "sqrt(x, out=z)",
        "log(*x)",
    ],
)
def test_code_is_refused_and_not_run(code, tmp_path):
    before = DATA.copy()
    for text in ("y ~ x + " + code, code + " ~ x"):
        with pytest.raises(ValueError, match=r"formula|takes|no column|must be a number"):
            design(text.format(file=tmp_path / "made"))
    assert not list(tmp_path.iterdir())
    assert DATA.equals(before)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x + z", "has a target, ~ and terms"),
        ("y ~ x +", "cannot be read"),
        ("y ~ x z", "backticks"),
        ("y ~ x | a", r"write \+ C\(firm\)"),
        ("y ~ x + x^2", r"write I\(x\*\*2\)"),
        ("y + z ~ x", "one target"),
        ("y ~ y + x", "both sides"),
        ("y ~ 2:x", "number 2 as a term"),
        ("y ~ X", "did you mean 'x'"),
        ("y ~ 0", "nothing to fit"),
        ("y ~ lgo(x)", "'lgo' is not among the functions"),
        ("y ~ log(z)", r"'log\(z\)' is infinite or undefined in \d+ rows"),
        ("y ~ log(a)", "holds categories, such as 'Bath'"),
        ("a ~ x", r"write I\(a == "),
        ("y ~ C(a, ref='Hull')", "no complete row has 'Hull'"),
        ("y ~ C(a, ref=York)", "text in quotes"),
        ("y ~ I(a == 'york')", "no complete row has 'york'"),
        ("y ~ poly(n, 3)", "needs 4 distinct values"),
        ("y ~ bs(x, df=10**9)", "not allowed"),
        ("y ~ bs(x, df=1e9)", "df must be a whole number from 3"),
        ("y ~ log(poly(x, 2))", "further calculation"),
        ("y ~ I(x + 9**9**9**9)", "infinite"),
        ("y ~ (x + z + a + b)**40", "expands to more than"),
        ("y ~ C(x):C(z)", "the limit is 5,000"),
        ("y ~ I(" + "-" * 1500 + "x)", "nested|cannot be read"),
    ],
    ids=lambda value: value[:30],
)
def test_a_mistake_is_named(text, message):
    with pytest.raises(ValueError, match=message):
        design(text)
