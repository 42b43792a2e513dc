"""SSD and SSDlite: default boxes on the backbone's own stages, and a softmax with a background."""
