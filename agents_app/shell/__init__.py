"""Reads shell command lines for rules, without running them."""
