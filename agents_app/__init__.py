"""Agents: their definitions, tools and runs."""

import sessions_app  # noqa: F401  (It keeps the released names importable.)
