"""Import and export, with one module for each format."""
