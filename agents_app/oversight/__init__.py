"""What makes an agent safe to leave alone: rules, approvals, budgets and alerts."""
