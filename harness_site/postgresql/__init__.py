"""A database backend: Django's own for PostgreSQL, with a pool that outlives a restart."""
