"""Turns text into vectors, with a local model or an OpenAI-compatible endpoint."""

import logging
import re
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

from django.conf import settings
from platformdirs import user_cache_path

from sessions_app.masking.mask import mask_text, register_secret
from sessions_app.search.english import STOP_WORDS
from sessions_app.search.terms import may_be_english

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

logger = logging.getLogger(__name__)

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
MULTILINGUAL_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
ENGLISH_MODELS = re.compile(
    r"all-minilm|all-mpnet|mxbai-embed|nomic-embed-text(?!-v2)|arctic-embed(?!.*2)|\ben\b", re.I
)
MAX_CHARS = 1_500
"""Only this much of a text is embedded. The word index holds all of it."""

Vectors = Sequence[Sequence[float]]


class EmbedderUnavailable(Exception):
    """There are no vectors for now. The message says why, in a sentence."""


@dataclass(frozen=True)
class Embedding:
    vector: Any
    words: Sequence[str] = ()
    """The words that carry its meaning, if the embedder `embeds_words`."""
    word_vectors: "NDArray[np.float32] | None" = None


class Embedder(ABC):
    embeds_words = False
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

    def reads(self, text: str) -> bool:
        """Tell whether the model knows the text's language. If not, its cosines are noise."""
        return not self.is_english_only or may_be_english(text)

    @property
    def is_english_only(self) -> bool:
        if languages := settings.HARNESS_EMBEDDINGS_LANGUAGES:
            return bool(languages == "english")
        return ENGLISH_MODELS.search(self.model) is not None

    def embeddings(self, texts: Sequence[str]) -> list[Embedding]:
        return [Embedding(vector) for vector in self.embed(texts)]

    def query_embedding(self, text: str, *, wait: float = 0) -> Embedding:
        """`wait` is how long a model that is still loading may take."""
        return Embedding(self.embed_query(text))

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
        # The weights of reranking suit this model's cosines, and its vector is its tokens' mean.
        self.embeds_words = model == DEFAULT_MODEL
        self._engine: Any = None
        self._loading = threading.Lock()
        self._loader: threading.Thread | None = None

    def embed(self, texts: Sequence[str]) -> Vectors:
        self._load()
        return list(self._engine.embed([text[:MAX_CHARS] for text in texts], batch_size=8))

    def embed_query(self, text: str) -> Sequence[float]:
        self._require_loaded(0)
        return next(iter(self._engine.query_embed(text[:MAX_CHARS])))

    def embeddings(self, texts: Sequence[str]) -> list[Embedding]:
        if not self.embeds_words:
            return super().embeddings(texts)
        self._load()
        return [_by_word(self._engine.model, text[:MAX_CHARS]) for text in texts]

    def query_embedding(self, text: str, *, wait: float = 0) -> Embedding:
        self._require_loaded(wait)
        return self.embeddings([text])[0] if self.embeds_words else super().query_embedding(text)

    def _require_loaded(self, wait: float) -> None:
        if self._engine is None:
            self._check_rested()
            if not (self._loader and self._loader.is_alive()):
                loader = threading.Thread(target=self._load_quietly, name="embeddings", daemon=True)
                loader.start()
                self._loader = loader
            self._loader.join(wait)
        if self._engine is None:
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


def _by_word(model: Any, text: str) -> Embedding:
    """Embed a text, and each of its words as the mean of that word's tokens."""
    import numpy as np

    tokens, [encoding] = model.onnx_embed([text]).model_output[0], model.tokenize([text])
    words, vectors = [], []
    for number in dict.fromkeys(n for n in encoding.word_ids if n is not None):
        word = text[slice(*encoding.word_to_chars(number))].lower()
        if word.isalnum() and word not in STOP_WORDS:
            words.append(word)
            vectors.append(tokens[slice(*encoding.word_to_tokens(number))].mean(axis=0))
    rows = np.array([tokens.mean(axis=0), *vectors])
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    return Embedding(rows[0].copy(), words, rows[1:])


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


_hurried = ThreadPoolExecutor(4, thread_name_prefix="embed-query")


def embedded_by(deadline: float | None, embedder: Embedder, text: str) -> Embedding:
    """Embed a query, or give up at the deadline, which is a monotonic time."""
    if deadline is None:
        return embedder.query_embedding(text)
    embedding = _hurried.submit(embedder.query_embedding, text)
    try:
        return embedding.result(max(deadline - time.monotonic(), 0))
    except TimeoutError:
        embedding.cancel()
        raise EmbedderUnavailable("The embedding model was too slow.") from None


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
    if usual := {"local": DEFAULT_MODEL, "multilingual": MULTILINGUAL_MODEL}.get(source):
        return LocalEmbedder(model or usual)
    return EndpointEmbedder(model, source, key)
