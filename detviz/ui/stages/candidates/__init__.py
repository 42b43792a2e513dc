"""The Scores stage of a detector that gives finished boxes only."""
