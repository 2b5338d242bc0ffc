"""The config file: what it may say, and how it is read."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self

import yaml
from pydantic import Field, ValidationError, model_validator

from slatewise.contract.config import Config, File
from slatewise.contract.errors import ConfigError, describe, unknown
from slatewise.contract.settings.experiment import ExperimentSettings
from slatewise.contract.settings.features import FeatureSettings
from slatewise.contract.settings.log import LogSettings
from slatewise.contract.settings.pipeline import PipelineSettings
from slatewise.contract.settings.serving import ServingSettings

DEFAULT_PIPELINE = "default"


class Settings(Config):
    """A whole config."""

    catalog: File | None = None
    """The folder that `slatewise ingest` wrote. Without one, only re-ranking is served."""
    state: File | None = None
    """Where releases, the log and counts are kept: `NAME.state` beside the file `NAME.yaml`."""
    topology: Literal["chained", "fused"] = "chained"
    pipelines: dict[str, PipelineSettings] = Field(
        default_factory=lambda: {DEFAULT_PIPELINE: PipelineSettings()}, min_length=1
    )
    features: FeatureSettings = Field(default_factory=FeatureSettings)
    experiment: ExperimentSettings | None = None
    log: LogSettings = Field(default_factory=LogSettings)
    serving: ServingSettings = Field(default_factory=ServingSettings)
    base: File = Field(Path(), validate_default=True)
    """The folder that plugins' own paths are relative to: that of the config file."""

    @model_validator(mode="after")
    def _arms_name_pipelines(self) -> Self:
        for name in self.experiment.arms if self.experiment else ():
            if name not in self.pipelines:
                raise ValueError(f"experiment.arms: {unknown('pipeline', name, self.pipelines)}")
        return self

    @classmethod
    def of(cls, keys: Mapping[str, Any], base: Path = Path()) -> Self:
        """Validate a config's keys, with paths relative to `base`."""
        try:
            return cls.model_validate(keys, context={"base": base})
        except ValidationError as error:
            raise ConfigError(describe(error)) from None

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read and validate a YAML file."""
        keys = _keys(path := Path(path))
        try:
            return cls.of(keys, path.parent)
        except ConfigError as error:
            raise ConfigError(f"{path}: {error}") from None


def state_of(path: Path) -> Path:
    """The state folder of a config file, even one whose other keys are wrong."""
    return (path.parent / Path(str(_keys(path)["state"])).expanduser()).resolve()


def _keys(path: Path) -> dict[str, Any]:
    try:
        keys = yaml.load(path.read_bytes(), _Loader) or {}
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from None
    except (yaml.YAMLError, ConfigError, RecursionError) as error:
        raise ConfigError(f"{path}: {error}") from None
    if not isinstance(keys, dict):
        raise ConfigError(f"{path}: expected keys such as `catalog` and `pipelines`")
    return {"state": f"{path.stem}.state"} | keys


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, and keeps `007`, `no`, `16:10` and dates as the text they are."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise ConfigError(f"line {key.start_mark.line + 1}: {key.value!r} is set twice")
                seen.add(key.value)
        return super().construct_mapping(node, deep)

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        kind = node.tag.rpartition(":")[2]
        if (
            kind == "timestamp"
            or (kind == "bool" and node.value.lower() not in ("true", "false"))
            or (kind == "int" and node.value != "0" and node.value.startswith("0"))
            or (kind in ("int", "float") and ":" in node.value)
        ):
            return node.value
        return super().construct_object(node, deep)
