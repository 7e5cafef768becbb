"""Runs the manual's examples. `make docs` writes their output and pictures back into the pages.

A `text` block straight after a `python` block is what that block prints. A picture that a page
shows from `pictures/` is one that its code saved.
"""

import io
import re
import shutil
import sys
import tempfile
from contextlib import chdir, redirect_stdout
from pathlib import Path

import matplotlib

DOCS = Path(__file__).parent
PAGES = [*sorted(DOCS.parent.glob("*.md")), *sorted(DOCS.glob("*.md"))]
EXAMPLE = re.compile(
    r"^```python\n(?P<code>.*?)^```\n(?:\n*```text\n(?P<shown>.*?)^```\n)?", re.S | re.M
)
PICTURE = re.compile(r"\]\((?:docs/)?pictures/([^)]+)\)")


def run(page):
    """Each example with what it prints. Files go to the working folder."""
    from matplotlib import pyplot

    names, results = {"__name__": "__main__"}, []
    matplotlib.use("agg")
    for example in EXAMPLE.finditer(page.read_text("utf-8")):
        with redirect_stdout(io.StringIO()) as printed:
            exec(compile(example["code"], page.name, "exec"), names)
        lines = printed.getvalue().splitlines()
        results.append((example, "".join(line.rstrip() + "\n" for line in lines)))
    pyplot.close("all")
    return results


def refresh(page):
    text = page.read_text("utf-8")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for example, printed in reversed(run(page)):
            if example["shown"] is not None:
                text = text[: example.start("shown")] + printed + text[example.end("shown") :]
        for name in PICTURE.findall(text):
            shutil.copyfile(name, DOCS / "pictures" / name)
    page.write_text(text, "utf-8")


if __name__ == "__main__":
    (DOCS / "pictures").mkdir(exist_ok=True)
    for each in map(Path, sys.argv[1:] or PAGES):
        refresh(each.resolve())
