"""Looks for proofs. Nothing here is trusted: a fault can lose a bound's sharpness, never its truth."""
