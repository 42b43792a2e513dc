"""The Scores stage."""
