"""What the gateway adds to a call, beside a plain proxy."""
