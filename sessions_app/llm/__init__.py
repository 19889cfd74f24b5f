"""Model connections: neutral types, one module per protocol, retries and cost."""
