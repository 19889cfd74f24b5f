"""Creating, changing, exporting and testing agents and models, from a file, a form or the API."""
