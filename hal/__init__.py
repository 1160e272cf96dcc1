"""What a CPU can run."""
