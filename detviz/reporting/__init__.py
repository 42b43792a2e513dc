"""Findings and comparisons as self-contained web pages."""
