"""Fused attention, and rotary position embedding."""
