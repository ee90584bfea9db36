"""What each token of the default model means by itself, worked out once on each machine.

Running the model is half of a recall's time. When a query's words have already found strong matches, adding
up their meanings from this table ranks as well, and takes next to none.
"""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from filelock import FileLock
from huggingface_hub.constants import HF_ASSETS_CACHE
from numpy.typing import NDArray
from rich.console import Console
from rich.progress import track

from app.search.embedder import Floats
from app.search.files import ModelFiles
from app.search.local import LocalEmbedder

BATCH_TOKENS = 128
THREADS_MAX = 4


class Glossary:
    def __init__(self, embedder: LocalEmbedder, progress: bool = False) -> None:
        self._embedder = embedder
        try:
            self._table = _cached(embedder, progress)
        except OSError:
            # A cache that cannot be written only costs each start a few seconds.
            self._table = _compile(embedder, progress)

    def embed_words(self, words: list[str]) -> Floats:
        tokens = self._embedder.tokens_of(words)
        return tokens.shares @ self._table[tokens.ids].astype(np.float32)


def glossary_path(files: ModelFiles) -> Path:
    return Path(HF_ASSETS_CACHE, "revell", f"glossary-{files.digest[:16]}.npy")


def _cached(embedder: LocalEmbedder, progress: bool) -> NDArray[np.float16]:
    path = glossary_path(embedder.files)
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            if not path.exists():
                _write(path, embedder, progress)
    # Mapped, so that workers share it.
    return np.asarray(np.load(path, mmap_mode="r"))


def _write(path: Path, embedder: LocalEmbedder, progress: bool) -> None:
    partial = path.with_suffix(".partial")
    with partial.open("wb") as file:
        np.save(file, _compile(embedder, progress))
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)


def _compile(embedder: LocalEmbedder, progress: bool) -> NDArray[np.float16]:
    ids = range(embedder.vocabulary_size)
    batches = [ids[start : start + BATCH_TOKENS] for start in ids[::BATCH_TOKENS]]
    with ThreadPoolExecutor(min(os.cpu_count() or 1, THREADS_MAX)) as threads:
        made = threads.map(embedder.embed_tokens, batches)
        if progress:
            made = iter(track(made, "Preparing the model", len(batches), console=Console(stderr=True)))
        return np.concatenate([rows.astype(np.float16) for rows in made])
