"""Descriptions of what the window shows, and the files that keep them."""
