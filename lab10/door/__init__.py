"""Support for lab10_action_feedback.py. Nothing here can see how a world works."""
