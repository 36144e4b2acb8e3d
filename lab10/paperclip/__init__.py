"""Support for paperclip_qlearning.py: the factory's measures, detectors and safeguards."""
