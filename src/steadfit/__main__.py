"""`python -m steadfit` is the `steadfit` command."""

from steadfit.cli import main

main()
