"""The whole detector as one diagram."""
