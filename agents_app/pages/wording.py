"""Words a refusal for someone who filled in a form, and has never seen an agent file."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from sessions_app.errors import Refusal

_TABLE = r"\b(?:agents|models)\.{}(?:\.tools(?:\[\d+\]|\.[\w-]+))?[.:] ?"


@contextmanager
def in_the_forms_words(name: str, labels: Mapping[str, str]) -> Iterator[None]:
    """Turns `agents.NAME.every: …` into `Every: …`. `labels` has the form's word for a key."""
    try:
        yield
    except Refusal as refusal:
        bare = re.sub(_TABLE.format(re.escape(name)), "", str(refusal))
        labelled = re.sub(
            r"(?:^|(?<=; ))[\w.]+(?=: )", lambda key: labels.get(key[0], key[0]), bare
        )
        refusal.args = (labelled,)
        raise
