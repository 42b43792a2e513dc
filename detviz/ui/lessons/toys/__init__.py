"""Hand-sized examples with made-up numbers, which run the same operations as the real views."""
