"""Emulate a target's rounding on the CPU, to learn how much error it explains."""
