"""Reinforcement learning in a small deterministic world. Nothing here knows of the factory."""
