"""The error for what the user can put right."""


class InputError(ValueError):
    """Bad data or settings. The message says what is wrong, where, and the remedy.

    The command line prints it as one line, with no traceback.
    """


class MayHaveNoLabels(InputError):
    """No column is clearly the label. Where labels are still to be collected, that is no fault."""


def require_range(name: str, value: float, low: float, high: float = float("inf")) -> None:
    """Refuse a setting outside ``[low, high]``."""
    if not low <= value <= high:
        allowed = f"at least {low}" if high == float("inf") else f"between {low} and {high}"
        raise InputError(f"{name} is {value}; it must be {allowed}.")
