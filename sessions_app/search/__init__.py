"""Full-text search: terms, an index for each database, and the search of a history."""
