"""The long runs behind tools/soak."""
