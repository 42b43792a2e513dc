"""Lessons as data: their format, their words, and the live numbers that they quote."""
