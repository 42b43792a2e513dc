"""One module for each file format, which recognises it, reads it and, where it can, writes edits back."""
