"""mem0 as a library, in an environment of its own. It reads calls as JSON lines, and times them itself."""

import json
import logging
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import onnxruntime
from mem0 import Memory
from mem0.embeddings.base import EmbeddingBase
from tokenizers import Tokenizer, Truncation

WIDTH = 384
TOKENS_MAX = 256


class MiniLM(EmbeddingBase):
    """Revell's default model, from the same files and on one thread, with the usual mean pooling."""

    def __init__(self, weights: str, tokenizer_file: str) -> None:
        super().__init__()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(weights, options)
        tokenizer = Tokenizer.from_file(tokenizer_file)
        tokenizer.padding, tokenizer.truncation = None, Truncation(TOKENS_MAX)
        self.tokenizer = tokenizer.compile()

    def embed(self, text: str, memory_action: str | None = None) -> list[float]:
        ids = np.array([self.tokenizer.encode(text).ids])
        feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        vector = self.session.run(None, feed)[0][0].mean(axis=0)
        return list((vector / np.linalg.norm(vector)).tolist())


def open_memory(database_url: str, collection: str, weights: str, tokenizer: str) -> Memory:
    # mem0 builds its OpenAI clients even when nothing will call them.
    unused = {"provider": "openai", "config": {"api_key": "unused", "openai_base_url": "http://127.0.0.1:9"}}
    store = {"connection_string": database_url, "collection_name": collection, "embedding_model_dims": WIDTH}
    config = {"vector_store": {"provider": "pgvector", "config": store}, "llm": unused, "embedder": unused}
    memory = Memory.from_config(config)
    memory.embedding_model = MiniLM(weights, tokenizer)
    return memory


def run(memory: Memory, action: str, user: str, text: str) -> tuple[float, list[str]]:
    start = time.perf_counter()
    if action == "add":
        reply = memory.add(text, user_id=user, infer=False)
    else:
        reply = memory.search(text, filters={"user_id": user}, top_k=10, threshold=0)
    return (time.perf_counter() - start) * 1000, [each["id"] for each in reply["results"]]


def main() -> None:
    # Without spaCy, it warns that it has none.
    logging.disable(logging.WARNING)
    memory = open_memory(*sys.argv[1:])
    for line in sys.stdin:
        asked: dict[str, Any] = json.loads(line)
        with ThreadPoolExecutor(asked["threads"]) as threads:
            print(json.dumps(list(threads.map(lambda call: run(memory, *call), asked["calls"]))), flush=True)


if __name__ == "__main__":
    main()
