"""An ONNX model, run in this process."""

import hashlib
import json
import string
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate, chain

import numpy as np
import onnxruntime
from onnxruntime.capi import onnxruntime_pybind11_state as runtime
from tokenizers import Tokenizer, Truncation

from app.search.download import ModelFiles
from app.search.embedder import Floats, ModelError, unit
from app.search.english import FUNCTION_WORDS

TOKENS_MAX = 512
# In a passage's vector, function words and punctuation count this much.
FILLER_WEIGHT = 0.2

# onnxruntime's errors share no base class.
_FAILURES = (
    OSError,
    ValueError,
    runtime.Fail,
    runtime.InvalidArgument,
    runtime.InvalidGraph,
    runtime.InvalidProtobuf,
    runtime.NoSuchFile,
    runtime.NotImplemented,
    runtime.RuntimeException,
)


class LocalEmbedder:
    def __init__(self, files: ModelFiles) -> None:
        self._files = files
        options = onnxruntime.SessionOptions()
        # Requests and workers supply the parallelism; a pool of spinning threads would only starve them.
        options.intra_op_num_threads = 1
        with self._explaining():
            self._session = onnxruntime.InferenceSession(files.weights, options, ["CPUExecutionProvider"])
            tokenizer = Tokenizer.from_file(files.tokenizer)
            tokenizer.padding, tokenizer.truncation = None, Truncation(TOKENS_MAX)
            self._tokenizer = tokenizer.compile()
            pooling = json.loads(files.pooling.read_bytes()) if files.pooling else {}
            with files.weights.open("rb") as weights:
                digest = hashlib.file_digest(weights, "sha256").hexdigest()
        self._inputs = [each.name for each in self._session.get_inputs()]
        outputs = [each.name for each in self._session.get_outputs()]
        self._by_first_token = bool(pooling.get("pooling_mode_cls_token"))
        self._output = outputs[0]
        self.fingerprint = f"{digest} {self._by_first_token} {FILLER_WEIGHT}"
        marked, bare = self._ids("a"), self._ids("a", marked=False)
        start = marked.index(bare[0])
        self._opening, self._closing = marked[:start], marked[start + len(bare) :]
        fillers = (self._ids(f" {word}", marked=False) for word in (*FUNCTION_WORDS, *string.punctuation))
        self._fillers = {*self._opening, *self._closing, *(ids[0] for ids in fillers if len(ids) == 1)}

    def embed(self, texts: Sequence[str]) -> Floats:
        """A unit row for each text, pooled as the model's authors do."""
        return unit(np.stack([self._pooled(text, filler_weight=1) for text in texts]))

    def embed_passages(self, texts: Sequence[str]) -> Floats:
        return unit(np.stack([self._pooled(text, FILLER_WEIGHT) for text in texts]))

    def embed_words(self, words: Sequence[str]) -> Floats:
        pieces = [self._ids(" " + word if at else word, marked=False) for at, word in enumerate(words)]
        ids = [*self._opening, *chain.from_iterable(pieces), *self._closing]
        if len(ids) > TOKENS_MAX:
            return self.embed_passages([" ".join(words)])
        tokens = self._run(ids)
        if self._by_first_token or len(tokens) == 1:
            return tokens[:1]
        shares = np.zeros((len(words), len(ids)), np.float32)
        starts = accumulate(map(len, pieces), initial=len(self._opening))
        for row, piece, start in zip(shares, pieces, starts, strict=False):
            # A word that falls into many tokens is not that many times as important.
            row[start : start + len(piece)] = max(len(piece), 1) ** -0.5
        return shares @ tokens

    def _ids(self, text: str, marked: bool = True) -> list[int]:
        return self._tokenizer.encode(text, add_special_tokens=marked, encode_special_tokens=True).ids

    def _run(self, ids: list[int]) -> Floats:
        """A row for each token, or one row if the model pools them itself."""
        row = np.array([ids], np.int64)
        known = {"input_ids": row, "attention_mask": np.ones_like(row), "token_type_ids": np.zeros_like(row)}
        with self._explaining():
            feed = {name: value for name, value in known.items() if name in self._inputs}
            output = self._session.run([self._output], feed)[0]
        return np.atleast_2d(output[0]).astype(np.float32, copy=False)

    def _pooled(self, text: str, filler_weight: float) -> Floats:
        # Never in batches: a quantised model scales by its batch, so a vector would depend on the others.
        tokens = self._run(ids := self._ids(text))
        weights = np.array([filler_weight if each in self._fillers else 1 for each in ids], np.float32)
        pooled: Floats = tokens[0] if self._by_first_token or len(tokens) == 1 else weights @ tokens
        return pooled

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except _FAILURES as error:
            raise ModelError(f"The model {self._files.weights.name} cannot be run: {error}") from error
