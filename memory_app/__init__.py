"""Long-term memory, shared between agents."""

import sessions_app  # noqa: F401  (It keeps the released names importable.)
