"""Reports and figures of a record, and the folders that hold them. A view computes no result."""
