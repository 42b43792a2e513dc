"""What the name of a split says about its use."""

import re
from collections.abc import Collection

ALL = "all"
_ROLES = {
    "trainval": "trainval",
    **dict.fromkeys(("training", "train"), "train"),
    **dict.fromkeys(("validation", "valid", "minival", "val", "dev"), "val"),
    **dict.fromkeys(("testing", "test", "holdout", "heldout", "eval"), "test"),
}
_NAME = re.compile(rf"(?<![a-z])({'|'.join(_ROLES)})\d*(?![a-z])")


def split_named_in(text: str) -> str | None:
    """`val2017` in `instances_val2017`."""
    found = _NAME.search(text.lower())
    return found[0] if found else None


def is_split_name(text: str) -> bool:
    return bool(_NAME.fullmatch(text.lower()))


def role_of(name: str) -> str | None:
    """`train`, `trainval`, `val` or `test`, if the name tells."""
    found = _NAME.search(name.lower())
    return _ROLES[found[1]] if found else None


def splits_meant(name: str, known: Collection[str]) -> list[str]:
    """The split of this very name, or else those for which it is a plain word."""
    if name in known:
        return [name]
    return [each for each in known if name.lower() in _ROLES and role_of(each) == _ROLES[name.lower()]]
