"""Finding a model's files: in a folder, in the Hugging Face cache, or on the Hub."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import httpx2
from huggingface_hub import hf_hub_download, model_info, try_to_load_from_cache
from huggingface_hub.errors import EntryNotFoundError, HFValidationError
from huggingface_hub.utils import disable_progress_bars, enable_progress_bars  # type: ignore[attr-defined]

from app.core.settings import Settings
from app.search.embedder import ModelError

DEFAULT_MODEL: str = Settings.model_fields["model"].default
USUAL_WEIGHTS = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model.onnx")
HUB_SECONDS = 10
TOKENIZER = "tokenizer.json"
POOLING = "1_Pooling/config.json"


@dataclass(frozen=True)
class ModelFiles:
    weights: Path
    tokenizer: Path
    pooling: Path | None

    @cached_property
    def digest(self) -> str:
        with self.weights.open("rb") as weights:
            return hashlib.file_digest(weights, "sha256").hexdigest()


def locate(name: str, weights: str | None = None, progress: bool = False) -> ModelFiles:
    """The network is used only for a model that is neither a folder nor cached."""
    choices = (weights,) if weights else USUAL_WEIGHTS
    try:
        if not (files := _on_disk(name, choices)) and not Path(name).expanduser().is_dir():
            _download(name, choices, progress)
            files = _on_disk(name, choices)
    except HFValidationError:
        raise ModelError(
            f"The model {name} is neither a folder nor a name on the Hugging Face Hub."
        ) from None
    except (OSError, httpx2.HTTPError, EntryNotFoundError) as error:
        reason = str(error).partition("\n")[0].rstrip(".")
        raise ModelError(f"The model {name} could not be downloaded: {reason}.") from error
    if not files:
        raise ModelError(
            f"The model {name} needs {TOKENIZER} and {' or '.join(choices)}. "
            "Set REVELL_MODEL_FILE if its ONNX file has another name."
        )
    return files


def _on_disk(name: str, choices: tuple[str, ...]) -> ModelFiles | None:
    weights = next(filter(None, (_file(name, choice) for choice in choices)), None)
    tokenizer = _file(name, TOKENIZER)
    return ModelFiles(weights, tokenizer, _file(name, POOLING)) if weights and tokenizer else None


def _file(name: str, file: str) -> Path | None:
    folder = Path(name).expanduser()
    if folder.is_dir():
        return folder / file if (folder / file).is_file() else None
    cached = try_to_load_from_cache(name, file)
    return Path(cached) if isinstance(cached, str) else None


def _download(name: str, choices: tuple[str, ...], progress: bool) -> None:
    (enable_progress_bars if progress else disable_progress_bars)()
    # Asked first since it fails at once with no network, where a download retries for half a minute.
    listed = {file.rfilename for file in model_info(name, timeout=HUB_SECONDS).siblings or ()}
    if weights := next(filter(listed.__contains__, choices), None):
        # The tokenizer comes last, so that an interrupted download is never taken for a whole one.
        for file in filter(listed.__contains__, (weights, f"{weights}_data", POOLING, TOKENIZER)):
            hf_hub_download(name, file)
