"""What a workspace tells its subscribers."""

from enum import Flag, auto


class Change(Flag):
    NOTHING = 0
    DATASET = auto()
    """Photos or labels came or went."""
    PHOTO = auto()
    """Another photo is current, or its pixels have arrived."""
    MODEL = auto()
    RESULTS = auto()
    """The current photo's trace, replay or matches."""
    THRESHOLDS = auto()
    SELECTION = auto()
    METRICS = auto()
    """The dataset's matches and curves."""
    NOTICES = auto()
    FILES = auto()
    """Some photos' files were looked at again. What was made from an earlier version of one is outdated."""
    WEIGHTS = auto()
    """Detectors whose files have changed are to be loaded again."""
