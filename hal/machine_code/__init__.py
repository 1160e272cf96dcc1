"""Reads which CPU features a library's machine code uses, without loading it. Needs the extra `audit`."""
