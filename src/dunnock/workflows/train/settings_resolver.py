"""Merge a preset, a base model's settings and user overrides into training settings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any

from dunnock.config.presets import PresetProperties
from dunnock.config.task_settings import EncoderTaskSettings, TaskSettings
from dunnock.core.errors import SettingsError
from dunnock.core.messages import log
from dunnock.runtime.manifest import Manifest
from dunnock.runtime.model import Model
from dunnock.runtime.model_file import is_model_name
from dunnock.tasks.task import TASKS, Task
from dunnock.workflows.train import fine_tuning
from dunnock.workflows.train.provenance import get_overrides

SettingsLayer = Mapping[str, Any]


@dataclass(frozen=True)
class SettingsResolver:
    """Presets may depend on the data's `details`, so settings are final only after reading."""

    task: Task[Any, Any, Any]
    preset: str
    overrides: Sequence[SettingsLayer]
    seed: int
    base_manifest: Manifest | None
    """The manifest of the model to fine-tune."""

    def __post_init__(self) -> None:
        if not 0 <= self.seed < 2**63:
            raise SettingsError(f"seed (--seed) must be from 0 to 2**63 - 1, not {self.seed}.")

    def resolve(self, details: SettingsLayer) -> TaskSettings:
        settings = self._build_settings(details, self.overrides)
        required_encoder = self._properties.required_encoder
        if (
            required_encoder
            and isinstance(settings, EncoderTaskSettings)
            and not settings.pretrained.model
        ):
            raise SettingsError(
                f"preset={self.preset!r} needs {required_encoder}. Set encoder (--encoder) to its "
                "file."
            )
        if self.base_manifest:
            fine_tuning.check_same_architecture(settings, self.base_manifest)
        return settings

    def resolve_defaults(self, details: SettingsLayer) -> TaskSettings:
        """Return the settings without the user's overrides."""
        return self._build_settings(details, [])

    def to_manifest_fields(self, settings: TaskSettings) -> dict[str, Any]:
        fields = {"settings": settings.model_dump(mode="json"), "licence": settings.licence}
        return {"preset": self.preset, "seed": self.seed} | fields

    def warn_unused_settings(self, settings: TaskSettings, *, has_teacher: bool) -> None:
        """Warn only about overrides, since a run's settings.toml lists every setting."""
        unused_settings = [*settings.find_unused_settings()]
        unused_settings += [("teaching", "teacher (--teacher) is not set")] * (not has_teacher)
        unused_settings += [("rehearsal", "from_model (--from) is not set")] * (
            self.base_manifest is None
        )
        preset_reason = f"the preset is {self.preset}"
        unused_settings += [(name, preset_reason) for name in self._properties.unused_settings]
        for key in get_overrides(settings, self.resolve_defaults({}), None, None):
            if reasons := [
                reason for name, reason in unused_settings if f"{key}.".startswith(f"{name}.")
            ]:
                log.warning("The setting %s has no effect, since %s. Remove it.", key, reasons[0])

    @property
    def _properties(self) -> PresetProperties:
        return self.task.presets.load_properties(self.preset)

    def _build_settings(
        self, details: SettingsLayer, overrides: Sequence[SettingsLayer]
    ) -> TaskSettings:
        layers = self.task.presets.load_layers(
            self.preset, {**details, "adapting": self.base_manifest is not None}
        )
        layers += (
            [fine_tuning.get_inherited_settings(self.base_manifest)] if self.base_manifest else []
        )
        settings: TaskSettings = self.task.settings.build(*layers, *overrides)
        return settings


def resolve_preset(
    task: str,
    preset: str | None,
    encoder: str | PathLike[str] | None,
    base_model: Model[Any] | None,
    rehearse: object,
) -> str:
    """Return the preset name. Fine-tuning always uses the base model's preset."""
    if base_model is None:
        if rehearse is not None:
            raise SettingsError("rehearse (--rehearse) requires from_model. Add --from MODEL.")
        if encoder is not None and "pretrained" not in TASKS[task].settings.model_fields:
            raise SettingsError(f"The task {task} does not support encoder (--encoder). Remove it.")
        return preset or (
            "fast" if encoder is None else "elmo" if is_model_name(encoder) else "best"
        )
    if base_model.file.members:
        raise SettingsError(
            "from_model (--from) is a cascade, and a cascade cannot be trained on. Fine-tune "
            "its member models, then rebuild it."
        )
    if encoder is not None:
        raise SettingsError(
            f"encoder={encoder!r} cannot be combined with from_model: fine-tuning reuses the "
            "base model's encoder. Remove encoder (--encoder)."
        )
    base_manifest = base_model.file.manifest
    if (task, preset or base_manifest.preset) != (base_manifest.task, base_manifest.preset):
        raise SettingsError(
            f"from_model (--from) is a {base_manifest.task} model with the preset "
            f"{base_manifest.preset}, and fine-tuning cannot change either. Use that task, "
            "and remove preset (--preset)."
        )
    return base_manifest.preset
