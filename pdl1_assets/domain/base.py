"""The base class of configuration sections."""

from pydantic import BaseModel, ConfigDict


class ConfigSection(BaseModel):
    """Parameters from a TOML file. An unknown key is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)
