"""Applies a `select` to a tool's answer or a webhook's payload. It runs in the sandbox."""

import jmespath
import orjson

from sessions_app.values import dumps


def select(expression: str, answer: str) -> str:
    """Return what the expression picks, or raise a `ValueError` that ends "The `select` …"."""
    try:
        picked = jmespath.search(expression, orjson.loads(answer))
        if picked is not None:
            return picked if isinstance(picked, str) else dumps(picked)
    except orjson.JSONDecodeError:
        raise ValueError("needs JSON") from None
    except (ValueError, TypeError, RecursionError) as error:
        raise ValueError(f"failed ({str(error)[:120]})") from None
    raise ValueError("matched nothing")
