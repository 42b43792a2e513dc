"""Memory of a method's last result, for work too quick to be worth a worker."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

Method = TypeVar("Method", bound=Callable[..., Any])


def remember_last(method: Method) -> Method:
    """Reuse the result while the positional arguments stay equal. Unlike lru_cache, it dies with its object.

    It is for an object that has one user, such as a view: two would displace each other's results.
    """
    slot = f"_last_{method.__qualname__}"

    @wraps(method)
    def remembered(self: object, *arguments: object) -> object:
        last = vars(self).get(slot)
        if last is None or last[0] != arguments:
            last = vars(self)[slot] = (arguments, method(self, *arguments))
        return last[1]

    return cast(Method, remembered)
