"""The Prompt stage."""
