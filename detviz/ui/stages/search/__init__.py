"""The Proposals stage of a detector that uses selective search."""
