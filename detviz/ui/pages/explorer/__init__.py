"""The main page, which shows one stage at a time."""
