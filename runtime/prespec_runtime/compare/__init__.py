"""Frozen forecasts against a noisy or interval benchmark."""
