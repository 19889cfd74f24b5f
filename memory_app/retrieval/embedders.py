"""Turns text into vectors, with a local model or an OpenAI-compatible endpoint."""

import logging
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import Any

from django.conf import settings
from platformdirs import user_cache_path

from sessions_app.masking.mask import mask_text, register_secret

logger = logging.getLogger(__name__)

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
MAX_CHARS = 1_500
"""Only this much of a text is embedded. The word index holds all of it."""

Vectors = Sequence[Sequence[float]]


class EmbedderUnavailable(Exception):
    """There are no vectors for now. The message says why, in a sentence."""


class Embedder(ABC):
    rest_seconds: float
    """After a failure, every call fails at once for this long."""

    def __init__(self, model: str) -> None:
        self.model = model
        self._trouble = ""
        self._resting_until = 0.0

    @abstractmethod
    def embed(self, texts: Sequence[str]) -> Vectors:
        """Embed texts for a job, waiting for the model if need be."""

    @abstractmethod
    def embed_query(self, text: str) -> Sequence[float]:
        """Embed a query for a step or a request, failing rather than waiting long."""

    def _check_rested(self) -> None:
        if time.monotonic() < self._resting_until:
            raise EmbedderUnavailable(self._trouble)

    def _failed(self, trouble: str) -> EmbedderUnavailable:
        self._trouble = mask_text(trouble)[:300]
        self._resting_until = time.monotonic() + self.rest_seconds
        logger.warning("%s Memory is searched by words alone.", self._trouble)
        return EmbedderUnavailable(self._trouble)


class LocalEmbedder(Embedder):
    rest_seconds = 600

    def __init__(self, model: str) -> None:
        super().__init__(model)
        self._engine: Any = None
        self._loading = threading.Lock()

    def embed(self, texts: Sequence[str]) -> Vectors:
        self._load()
        return list(self._engine.embed([text[:MAX_CHARS] for text in texts], batch_size=8))

    def embed_query(self, text: str) -> Sequence[float]:
        if self._engine is not None:
            return next(iter(self._engine.query_embed(text[:MAX_CHARS])))
        self._check_rested()
        if not self._loading.locked():
            threading.Thread(target=self._load_quietly, name="embeddings", daemon=True).start()
        raise EmbedderUnavailable("The embedding model is still loading.")

    def _load_quietly(self) -> None:
        with suppress(EmbedderUnavailable):
            self._load()

    def _load(self) -> None:
        with self._loading:
            if self._engine is None:
                self._check_rested()
                try:
                    self._engine = _open_model(self.model)
                except Exception as error:
                    raise self._failed(f"The embedding model cannot be had: {error}") from error


def _open_model(name: str) -> Any:
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType
    from loguru import logger as fastembed_logger

    fastembed_logger.disable("fastembed")  # It reports every retry; one warning of ours will do.
    if name == DEFAULT_MODEL:
        with suppress(ValueError):  # It is registered already.
            TextEmbedding.add_custom_model(name, PoolingType.MEAN, True, ModelSource(hf=name), 384)
    folder = user_cache_path("harness-console") / "embeddings"
    # One thread leaves the other cores to agents and pages.
    return TextEmbedding(name, cache_dir=str(folder), threads=1)


class EndpointEmbedder(Embedder):
    rest_seconds = 30

    def __init__(self, model: str, url: str, key: str) -> None:
        import httpx2

        super().__init__(model)
        register_secret(key)
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        self._client = httpx2.Client(base_url=url, headers=headers)

    def embed(self, texts: Sequence[str]) -> Vectors:
        return self._post(texts, timeout=120) if texts else []

    def embed_query(self, text: str) -> Sequence[float]:
        return self._post([text], timeout=5)[0]

    def _post(self, texts: Sequence[str], timeout: float) -> Vectors:
        import httpx2

        self._check_rested()
        body = {"model": self.model, "input": [mask_text(text)[:MAX_CHARS] for text in texts]}
        try:
            response = self._client.post("embeddings", json=body, timeout=timeout)
        except httpx2.HTTPError as error:
            cause = type(error).__name__
            raise self._failed(f"The embeddings endpoint cannot be reached ({cause}).") from error
        if not response.is_success:
            raise self._failed(f"The embeddings endpoint answered HTTP {response.status_code}.")
        try:
            return _vectors_in(response.json(), len(texts))
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            raise self._failed("The embeddings endpoint sent no vector for each text.") from error


def _vectors_in(answer: Any, count: int) -> Vectors:
    import numpy as np

    items = sorted(answer["data"], key=lambda item: item.get("index", 0))
    vectors = np.array([item["embedding"] for item in items], dtype=np.float32)
    if vectors.ndim != 2 or len(vectors) != count or not vectors.size:
        raise ValueError(f"Expected {count} vectors.")
    if not np.isfinite(vectors).all():
        raise ValueError("Expected numbers.")
    return list(vectors)


def current_embedder() -> Embedder | None:
    return _embedder(
        settings.HARNESS_EMBEDDINGS,
        settings.HARNESS_EMBEDDINGS_MODEL,
        settings.HARNESS_EMBEDDINGS_KEY,
    )


@cache
def _embedder(source: str, model: str, key: str) -> Embedder | None:
    if source == "none":
        return None
    if source == "local":
        return LocalEmbedder(model or DEFAULT_MODEL)
    return EndpointEmbedder(model, source, key)
