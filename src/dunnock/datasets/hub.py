"""Resolves a model from a local directory, the Hugging Face cache or the hub."""

import hashlib
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path

from dunnock.core.errors import SettingsError, require_modules
from dunnock.core.files import compute_sha256

_CONFIG_PATTERNS = ["*.json", "*.txt", "*.model", "*.spm", "bpe.codes"]
_WEIGHT_PATTERNS = ("model*.safetensors", "pytorch_model*.bin")
_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")


def is_hub_address(name: str) -> bool:
    return name.startswith("hf:/")


def fetch_model_file(address: str) -> Path:
    from huggingface_hub import hf_hub_download, parse_hf_uri
    from huggingface_hub.errors import HfUriError

    address = re.sub("^hf://?", "hf://", address)  # `Path` collapses the two slashes.
    usage = "Write hf://OWNER/REPO[@REVISION]/FILE."
    try:
        uri = parse_hf_uri(address)
    except HfUriError as error:
        raise SettingsError(f"{str(error).rstrip('. ')}. {usage}") from None
    if not uri.is_repo or not uri.path_in_repo:
        raise SettingsError(f"{address} names no file in a repository. {usage}")
    with _convert_hub_errors(
        address, f"The Hugging Face hub has no file {address} that you can access"
    ):
        return Path(
            hf_hub_download(uri.id, uri.path_in_repo, repo_type=uri.type, revision=uri.revision)
        )


def fetch_model(name: str) -> Path:
    """Return the model's directory. Only config, tokenizer and weights are downloaded: no code."""
    require_modules("transformers", extra="train", purpose="A Hugging Face model")
    directory = Path(name).expanduser()
    if not directory.is_dir():
        if not _HUB_NAME.fullmatch(name) or directory.exists():
            raise SettingsError(
                f"{name} is neither a model's folder nor a name on the Hugging Face hub, "
                "such as FacebookAI/roberta-base. Check the path."
            )
        directory = _download_snapshot(name)
    if not (directory / "config.json").is_file() or not _find_weight_files(directory):
        raise SettingsError(
            f"{name} is not a Hugging Face model for PyTorch: it needs config.json and "
            "model.safetensors. `save_pretrained` writes such a directory."
        )
    return directory


def compute_fingerprint(directory: Path) -> str:
    """Return a hash of the model's config, tokenizer and weight files."""
    files = sorted(
        {
            *_find_weight_files(directory),
            *(file for pattern in _CONFIG_PATTERNS for file in directory.glob(pattern)),
        }
    )
    return hashlib.sha256("".join(map(compute_sha256, files)).encode()).hexdigest()


def _find_weight_files(directory: Path) -> list[Path]:
    return [file for pattern in _WEIGHT_PATTERNS for file in directory.glob(pattern)]


def _download_snapshot(name: str) -> Path:
    from huggingface_hub import snapshot_download

    from dunnock.datasets.retries import call_with_retries

    not_found_message = (
        f"There is no directory {name}, and the Hugging Face hub has no model of that name"
    )
    for weight_pattern in _WEIGHT_PATTERNS:  # Fall back to .bin only without safetensors.
        with _convert_hub_errors(name, not_found_message):
            patterns = [*_CONFIG_PATTERNS, weight_pattern]
            download = partial(
                snapshot_download, name, allow_patterns=patterns, ignore_patterns="*/*"
            )
            # The client retries each file, but not its request for the repository's metadata.
            directory = Path(call_with_retries(download, name))
        if _find_weight_files(directory):
            break
    return directory


@contextmanager
def _convert_hub_errors(name: str, not_found_message: str) -> Iterator[None]:
    from huggingface_hub.errors import HFValidationError
    from huggingface_hub.utils.tqdm import disable_progress_bars

    try:
        with nullcontext() if sys.stderr.isatty() else disable_progress_bars():
            yield
    # The hub client propagates its HTTP library's exceptions.
    except Exception as error:
        responses = (getattr(exception, "response", None) for exception in (error, error.__cause__))
        is_not_found = any(
            getattr(response, "status_code", 0) in (401, 403, 404) for response in responses
        )
        cause = _describe_error(error)
        if is_not_found or isinstance(error, HFValidationError):
            advice = "Check the spelling; for a private or gated model, set HF_TOKEN."
            raise SettingsError(f"{not_found_message} ({cause}). {advice}") from error
        raise SettingsError(
            f"Cannot download {name} from the Hugging Face hub, and it is not cached ({cause}). "
            "Check the network and the disk, or name a local copy."
        ) from error


def _describe_error(error: BaseException) -> str:
    """Return the type and message on one line. A cache miss wraps the error that caused it."""
    from huggingface_hub.errors import LocalEntryNotFoundError

    if isinstance(error, LocalEntryNotFoundError) and error.__cause__:
        error = error.__cause__
    # The query of a redirected URL holds a signature, which grants access to a private file.
    message = re.sub(r"(https?://[^\s?]+)\?[^\s'\"]+", r"\1", " ".join(str(error).split()))
    return f"{type(error).__name__}: {message.rstrip('.')}"
