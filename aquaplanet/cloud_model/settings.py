"""The cloud model's namelist settings."""

from typing import Self

from pydantic import BaseModel, ConfigDict, Field, model_validator


class CloudModelSettings(BaseModel):
    """The defaults are SPCAM3's, with mean-state acceleration by a factor of two."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    crm_nx: int = Field(32, ge=8, le=256, multiple_of=4, description="columns in each cloud model")
    crm_dx: float = Field(4000.0, ge=250, le=16000, description="their width (m)")
    crm_dt: float = Field(20.0, ge=1, le=60, description="longest time step (s)")
    crm_accel_factor: float = Field(1.0, ge=0, le=4, description="mean-state acceleration, less one; 0 turns it off")
    crm_rad_columns: int | None = Field(None, ge=1, description="groups of columns that radiation sees; default: all")
    crm_seed: int = Field(0, ge=0, lt=2**31, description="seed of the noise that starts convection")

    @model_validator(mode="after")
    def _groups_are_equal(self) -> Self:
        if self.crm_rad_columns and self.crm_nx % self.crm_rad_columns:
            raise ValueError(f"crm_rad_columns={self.crm_rad_columns} does not divide crm_nx={self.crm_nx}")
        return self
