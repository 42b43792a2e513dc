"""DETR and its kin, through Transformers."""
