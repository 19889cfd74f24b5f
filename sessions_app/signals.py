"""What the apps above may act on. Each is sent inside the transaction that made it true."""

from django.dispatch import Signal

session_opened = Signal()
"""With `session`. A receiver may refuse, as when the session names an unknown agent."""

user_claimed = Signal()
"""With `principal`, `agent` and `user`, before it opens their session. A receiver may refuse."""

attention_asked = Signal()
"""With `session`, `event` and `trigger`: someone wants the agent to answer that event."""

summary_asked = Signal()
"""With `session`. A receiver may refuse, as when nothing would write the summary."""

awaited_input_asked = Signal()
"""With `session`. A receiver returns the `seq` after which input awaits a run, or None."""

session_resumed = Signal()
"""With `session`."""

warning_raised = Signal()
"""With `session` and `event`."""
