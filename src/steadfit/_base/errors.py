"""The error that steadfit raises on purpose. Any other is its own fault, and is shown as that."""


class InputError(ValueError):
    """Something the user can put right. The message says what, and how."""


class TooFewRowsError(InputError):
    """The rows cannot support the fit. Among several groups, such a one is skipped."""
