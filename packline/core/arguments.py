"""Checks on arguments, for mistakes that TensorFlow or torch would report late and obscurely."""

from numbers import Integral

from packline.core.errors import UsageError


def require_at_least(minimum: int, name: str, value: object) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < minimum:
        raise UsageError(f"{name} must be a whole number of at least {minimum}, not {value!r}.")
    return int(value)
