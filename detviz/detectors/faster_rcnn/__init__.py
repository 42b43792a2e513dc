"""Faster R-CNN, and the boxes of Mask R-CNN."""
