"""Measures which kernel is fastest for a call, and remembers it. Every call imports `winners`."""
