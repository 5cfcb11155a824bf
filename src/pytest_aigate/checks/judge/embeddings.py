"""Turns texts into vectors with the model of `[embeddings]`, whether it is served or local."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from pytest_aigate.calls.caller import together
from pytest_aigate.calls.http_errors import provider_error, provider_result
from pytest_aigate.calls.resources import Resources
from pytest_aigate.calls.spending import CaseSpend, note_provider
from pytest_aigate.calls.transport import HttpRequest
from pytest_aigate.checks.judge.cache import Cache
from pytest_aigate.checks.judge.client import ModelClient
from pytest_aigate.checks.judge.completions import count_that_fits, usage_and_model
from pytest_aigate.checks.judge.local import models
from pytest_aigate.checks.judge.settings import (
    LocalEmbeddings,
    ServedEmbeddings,
    embedding_settings,
)
from pytest_aigate.util.errors import EvaluatorError
from pytest_aigate.util.text import as_text, clip, digest, encodable

if TYPE_CHECKING:
    import numpy as np

    Vectors = np.ndarray[Any, np.dtype[np.float32]]


# Gemini takes 100 texts in a request, and OpenAI 300,000 tokens.
_TEXTS_IN_A_REQUEST = 96
_CHARACTERS_IN_A_REQUEST = 100_000
_TEXTS_IN_FLIGHT_LOCALLY = 1024


class Embedder:
    """Get it with `resources.get(Embedder)`, and await its methods on the loop of the calls."""

    def __init__(self, resources: Resources) -> None:
        self._settings = settings = embedding_settings(resources.settings)
        self._identity = digest(settings.identity(resources.settings))
        self._cache = resources.get(Cache)
        self._model: _Local | _Served
        if isinstance(settings, LocalEmbeddings):
            self._model = _Local(settings, resources)
        else:
            self._model = _Served(settings, resources)

    async def vectors(self, texts: Sequence[str], spend: CaseSpend) -> Vectors:
        """One row for each text, of length 1, so that the product of two rows is their cosine.

        Give any number of texts: equal ones are embedded once, and the rest go in batches, within
        the budget. A blank text gets a row of zeros. Vectors are not cached.
        Raises EvaluatorError or RunStopped.
        """
        import numpy as np

        cleaned = [encodable(text.strip()) for text in texts]
        distinct = sorted(dict.fromkeys(filter(None, cleaned)), key=len)
        if not distinct:
            return np.zeros((len(texts), 0), np.float32)
        parts = await self._model.embed(distinct, spend)
        if len({part.shape[1] for part in parts}) > 1:
            raise EvaluatorError(f"{self._model.name} sent vectors of several lengths")
        rows = np.concatenate([*parts, np.zeros_like(parts[0][:1])])
        rows[:-1] /= np.linalg.norm(rows[:-1], axis=1, keepdims=True)
        places = {text: place for place, text in enumerate(distinct)}
        return rows[[places.get(text, -1) for text in cleaned]]

    async def similarity(self, text: str, others: Sequence[str], spend: CaseSpend) -> float:
        """The mean cosine between `text` and each of `others`, with a negative one taken as 0."""
        texts = [encodable(each.strip()) for each in (text, *others)]
        if not all(texts):
            return 0.0
        if len(set(texts)) == 1:
            return 1.0
        cosine: float = await self._cache.get(
            digest([self._identity, "similarity", texts]),
            spend,
            partial(self._mean_cosine, texts, spend),
            on_disk=self._settings.cache,
            check=_share,
        )
        return cosine

    async def _mean_cosine(self, texts: list[str], spend: CaseSpend) -> float:
        if isinstance(self._model, _Local):  # a server does not say which languages it knows
            await self._model.require_known_language(texts)
        rows = await self.vectors(texts, spend)
        # Single precision leaves noise after the sixth digit.
        return min(max(round(float((rows[1:] @ rows[0]).mean()), 6), 0.0), 1.0)


class _Served(ModelClient[ServedEmbeddings]):
    role = "embedding model"

    async def embed(self, texts: list[str], spend: CaseSpend) -> list[Vectors]:
        await self._transport.start(self.settings.address, self.settings.model)
        with self._watched(spend):
            first, *rest = _requests(texts)
            # The first request goes alone, so that a wrong name or key fails once and not a
            # thousand times.
            rows = await self._request(first, spend)
            return [rows, *await together(self._request(each, spend) for each in rest)]

    async def _post(self, texts: list[str], spend: CaseSpend) -> dict[str, Any]:
        settings = self.settings
        body = settings.request_body({"input": texts})
        request = HttpRequest(settings.url("/embeddings"), settings.request_headers(), body)
        async with self._resources.caller.paid_call(self._endpoint, spend) as paid:
            send = partial(self._transport.post, request, settings.timeout_s)
            response, _ = await paid.send(send)
            if not 200 <= response.status < 300:
                raise provider_error(response.status, response.headers, response.text)
            result = provider_result(response.text)
            usage, served = usage_and_model(result)
            note_provider(usage, settings.address, settings.cost_per_call)
            paid.charge(usage, settings.model, served)
        return result

    async def _request(self, texts: list[str], spend: CaseSpend) -> Vectors:
        import numpy as np

        post = partial(self._post, texts, spend)
        response = await self._resources.caller.retrying(self._endpoint, spend, post)
        try:
            data = sorted(response["data"], key=lambda row: row.get("index") or 0)
            rows = np.array([row["embedding"] for row in data], np.float32)
            if rows.ndim == 2 and len(rows) == len(texts):
                lengths = np.linalg.norm(rows, axis=1)
                if np.isfinite(lengths).all() and lengths.all():
                    return rows
        except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError):
            pass
        raise EvaluatorError(
            f"it did not send {len(texts)} vectors of one length: {clip(as_text(response), 200)}"
        )


def _requests(texts: list[str]) -> Iterator[list[str]]:
    while texts:
        count = count_that_fits(texts, _TEXTS_IN_A_REQUEST, _CHARACTERS_IN_A_REQUEST)
        yield texts[:count]
        texts = texts[count:]


class _Local:
    def __init__(self, settings: LocalEmbeddings, resources: Resources) -> None:
        self.name = f"the embedding model '{settings.model}'"
        self._languages = tuple(settings.languages)
        load = partial(Encoder, settings.files(resources.settings))
        self._batches = models.BatchedModel(self.name, load, len, resources)

    async def embed(self, texts: list[str], spend: CaseSpend) -> list[Vectors]:
        import numpy as np

        size = _TEXTS_IN_FLIGHT_LOCALLY
        return [
            np.array(await self._batches.run(texts[start : start + size]), np.float32)
            for start in range(0, len(texts), size)
        ]

    async def require_known_language(self, texts: list[str]) -> None:
        """To a model for English, any two texts in Thai look the same."""
        for text in texts:
            identify = partial(models.if_foreign, text, self._languages)
            if found := await models.in_the_language_thread(identify):
                raise models.unknown_language(self.name, *found)


def _share(value: Any) -> float:
    if not isinstance(value, float) or not 0 <= value <= 1:
        raise ValueError("not a similarity")
    return value


class Encoder:
    """Embeds texts with a Sentence Transformers model."""

    def __init__(self, files: models.ModelFiles) -> None:
        from sentence_transformers import SentenceTransformer

        self._model = SentenceTransformer(files.name, revision=files.revision)
        # Cutting a text inside a word can turn that word into a few more tokens.
        self._room = self._model.max_seq_length - 8

    def __call__(self, texts: list[str]) -> list[np.ndarray[Any, Any]]:
        """A text that is too long for the model gets the mean of its parts, by their lengths."""
        import numpy as np

        parts = [self._parts(text) for text in texts]
        every_part = [part for each in parts for part in each]
        options = {"batch_size": 64, "normalize_embeddings": True, "show_progress_bar": False}
        vectors = iter(self._model.encode(every_part, **options))
        return [
            next(vectors)
            if len(each) == 1
            else np.sum([next(vectors) * len(part) for part in each], axis=0)
            for each in parts
        ]

    def _parts(self, text: str) -> list[str]:
        if len(text.encode()) <= self._room:
            return [text]
        tokens = self._model.tokenizer(
            text, add_special_tokens=False, return_offsets_mapping=True, verbose=False
        )
        starts = [start for start, _ in tokens["offset_mapping"][self._room :: self._room]]
        return [text[start:end] for start, end in zip([0, *starts], [*starts, None], strict=True)]
