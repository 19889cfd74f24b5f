"""Points programs that run elsewhere at the gateway: `harness wrap`, and snippets to paste."""
