"""Getting models ready before the workers start, where a person can watch the progress."""

import sys

from app.core.settings import settings
from app.search.embedder import ModelError
from app.search.files import DEFAULT_MODEL, locate
from app.search.glossary import Glossary, glossary_path
from app.search.local import LocalEmbedder
from app.search.model import is_default


def fetch_model(progress: bool) -> None:
    """A failure is only reported: recall can rank by words, and the workers keep trying."""
    chosen = settings()
    wanted = [] if chosen.embedding_url else [(chosen.model, chosen.model_file)]
    # The Guardian judges with the default model, whichever one recall uses.
    for name, weights in dict.fromkeys([*wanted, (DEFAULT_MODEL, None)]):
        try:
            files = locate(name, weights, progress)
            if is_default(chosen) and not glossary_path(files).exists():
                Glossary(LocalEmbedder(files), progress)
        except ModelError as error:
            print(f"{error} Starting without it; the server will keep trying.", file=sys.stderr)
