"""Maps language codes to correctors."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from dunnock.core.errors import SettingsError
from dunnock.core.messages import log
from dunnock.runtime.capabilities import is_corrector
from dunnock.runtime.model import Model
from dunnock.server.responses import HttpError

UNDETERMINED = "und"
_CODE_PATTERN = re.compile(r"[a-z]{2,3}(-[A-Za-z0-9]{2,8}){0,4}")
_ENGLISH_CODES = ("en-US", "en-GB", "en-AU", "en-CA", "en-NZ", "en-ZA", "en")
_LANGUAGE_NAMES = {
    "ca": "Catalan",
    "da": "Danish",
    "de": "German",
    "en": "English",
    "es": "Spanish",
    "fr": "French",
    "it": "Italian",
    "nl": "Dutch",
    "pl": "Polish",
    "pt": "Portuguese",
    "ru": "Russian",
    "sv": "Swedish",
    "uk": "Ukrainian",
    UNDETERMINED: "Undetermined",
}


class LanguageRouter:
    def __init__(
        self, models: Mapping[str, Model[Any, Any]], explicit_codes: Mapping[str, str]
    ) -> None:
        correctors = {name: model for name, model in models.items() if is_corrector(model)}
        for name, code in explicit_codes.items():
            if name not in correctors or not _CODE_PATTERN.fullmatch(code):
                raise SettingsError(
                    "languages (--language) takes a corrector's name and a code, as in "
                    f"mine=de-DE. The correctors are: {', '.join(correctors) or 'none'}."
                )
        self.codes: dict[str, Sequence[str]] = {}
        """The language codes of each corrector, with its default first."""
        for name, model in correctors.items():
            if name in explicit_codes:
                self.codes[name] = [explicit_codes[name]]
            elif model.file.manifest.details.get("english"):
                self.codes[name] = _ENGLISH_CODES
            else:
                log.info(
                    "The language of %s is unknown to editors. Set languages (--language %s=CODE).",
                    name,
                    name,
                )
                self.codes[name] = [UNDETERMINED]
        # An explicit code takes precedence over the same code when it is inferred.
        names = sorted(self.codes, key=lambda name: name not in explicit_codes)
        self._candidates = [(name, code) for name in names for code in self.codes[name]]

    def list_languages(self) -> list[dict[str, str]]:
        codes = dict.fromkeys(code for model_codes in self.codes.values() for code in model_codes)
        return [
            {"name": get_language_name(code), "code": _get_base_language(code), "longCode": code}
            for code in codes
        ]

    def select_corrector(
        self, requested_code: str, preferred_codes: Sequence[str], model_name: str | None
    ) -> tuple[str, str]:
        """Return (corrector name, code). "auto" uses `preferred_codes`, and detects no language."""
        if model_name is not None and model_name not in self.codes:
            raise HttpError(400, f"'model' must be one of: {', '.join(self.codes)}.")
        candidates = [(name, code) for name, code in self._candidates if model_name in (None, name)]
        is_auto = requested_code.lower() == "auto"
        for raw_code in preferred_codes if is_auto else [requested_code]:
            normalized_code = raw_code.lower().replace("_", "-")
            exact_matches = [
                candidate for candidate in candidates if candidate[1].lower() == normalized_code
            ]
            if matches := exact_matches or [
                candidate
                for candidate in candidates
                if _get_base_language(candidate[1]) == _get_base_language(normalized_code)
            ]:
                return matches[0]
        if is_auto:
            name = model_name or next(iter(self.codes))
            return name, self.codes[name][0]
        supported_codes = ", ".join(dict.fromkeys(code for _, code in candidates))
        raise HttpError(400, f"Unsupported 'language'. Use auto, or one of: {supported_codes}.")


def get_language_name(code: str) -> str:
    base, _, variant = code.partition("-")
    return _LANGUAGE_NAMES.get(base, base) + (f" ({variant})" if variant else "")


def _get_base_language(code: str) -> str:
    return code.partition("-")[0]
