"""Full-text search: terms, an index for each database, and the search of one history or of all."""
