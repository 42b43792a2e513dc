"""FCOS: one stage on points, with centerness."""
