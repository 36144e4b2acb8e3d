"""The code behind the LAB10 scripts. The lessons are in the scripts, so you can skip all of it."""

__version__ = "0.5.0"
