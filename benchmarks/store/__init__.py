"""How fast the log is written and read, beside other session stores."""
