"""Finds GPU memory leaks and explains out-of-memory errors."""
