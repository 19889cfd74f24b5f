"""What the log keeps in files: blobs, archived segments, and the stores that hold them."""
