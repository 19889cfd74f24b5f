"""Background work: leases on rows, and the jobs that follow the log."""
