"""Operating an installation: backups, metrics, outages and the move to PostgreSQL."""
