"""What the stages in observe_pipeline.py are built from, and the readers for each source."""
