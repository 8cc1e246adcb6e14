"""The fields that history can hold, under SPCAM3's names where it has them."""

from dataclasses import dataclass

SURFACE: tuple[str, ...] = ()
PROFILE = ("lev",)
SECTION = ("crm_z", "crm_x")


@dataclass(frozen=True)
class Field:
    dimensions: tuple[str, ...]  # those between time and (lat, lon)
    units: str
    long_name: str


_COMMON = {
    "NNTBSP": Field(PROFILE, "K", "Temperature before the emulated region"),
    "NNQBSP": Field(PROFILE, "kg/kg", "Specific humidity before the emulated region"),
    "NNVBSP": Field(PROFILE, "m/s", "Meridional wind before the emulated region"),
    "NNPSBSP": Field(SURFACE, "Pa", "Surface pressure before the emulated region"),
    "NNSHFBSP": Field(SURFACE, "W/m2", "Surface sensible heat flux of the previous step"),
    "NNLHFBSP": Field(SURFACE, "W/m2", "Surface latent heat flux of the previous step"),
    "NNTASP": Field(PROFILE, "K", "Temperature after the emulated region"),
    "NNQASP": Field(PROFILE, "kg/kg", "Specific humidity after the emulated region"),
    "NNDT": Field(PROFILE, "K/s", "Heating by the emulated region"),
    "NNDQ": Field(PROFILE, "kg/kg/s", "Moistening by the emulated region"),
    "SOLIN": Field(SURFACE, "W/m2", "Solar insolation"),
    "COSZRS": Field(SURFACE, "1", "Cosine of the solar zenith angle"),
    "O3VMR": Field(PROFILE, "m3/m3", "Ozone volume mixing ratio"),
    "TS": Field(SURFACE, "K", "Sea surface temperature"),
    "T": Field(PROFILE, "K", "Temperature"),
    "Q": Field(PROFILE, "kg/kg", "Specific humidity"),
    "U": Field(PROFILE, "m/s", "Zonal wind"),
    "V": Field(PROFILE, "m/s", "Meridional wind"),
    "OMEGA": Field(PROFILE, "Pa/s", "Vertical pressure velocity"),
    "PS": Field(SURFACE, "Pa", "Surface pressure"),
    "TMQ": Field(SURFACE, "kg/m2", "Column water vapour"),
    "SHFLX": Field(SURFACE, "W/m2", "Surface sensible heat flux"),
    "LHFLX": Field(SURFACE, "W/m2", "Surface latent heat flux"),
    "TAUX": Field(SURFACE, "N/m2", "Zonal surface stress on the air"),
    "TAUY": Field(SURFACE, "N/m2", "Meridional surface stress on the air"),
    "PBLH": Field(SURFACE, "m", "Boundary-layer height"),
    "PRECT": Field(SURFACE, "m/s", "Precipitation rate"),
    "TPHYSTND": Field(PROFILE, "K/s", "Heating by all physics"),
    "PHQ": Field(PROFILE, "kg/kg/s", "Moistening by all physics"),
}
_REFERENCE = {
    "QRL": Field(PROFILE, "K/s", "Longwave heating rate"),
    "QRS": Field(PROFILE, "K/s", "Solar heating rate"),
    "CLOUD": Field(PROFILE, "1", "Cloud fraction"),
    "CLDLIQ": Field(PROFILE, "kg/kg", "Cloud liquid"),
    "CLDICE": Field(PROFILE, "kg/kg", "Cloud ice"),
    "PRECSC": Field(SURFACE, "m/s", "Frozen part of the precipitation rate"),
    "FSNT": Field(SURFACE, "W/m2", "Net downward solar flux at the model top"),
    "FSNS": Field(SURFACE, "W/m2", "Net downward solar flux at the surface"),
    "FLNT": Field(SURFACE, "W/m2", "Net upward longwave flux at the model top"),
    "FLNS": Field(SURFACE, "W/m2", "Net upward longwave flux at the surface"),
    "CRM_U": Field(SECTION, "m/s", "Cloud-model horizontal wind"),
    "CRM_W": Field(SECTION, "m/s", "Cloud-model vertical wind"),
    "CRM_T": Field(SECTION, "K", "Cloud-model temperature"),
    "CRM_QV": Field(SECTION, "kg/kg", "Cloud-model water vapour"),
    "CRM_QC": Field(SECTION, "kg/kg", "Cloud-model cloud liquid"),
    "CRM_QI": Field(SECTION, "kg/kg", "Cloud-model cloud ice"),
    "CRM_QP": Field(SECTION, "kg/kg", "Cloud-model precipitating water"),
}
_HYBRID = {
    "NNQADD": Field(SURFACE, "kg/m2/s", "Water added to keep humidity positive"),
    "NNQLIM": Field(SURFACE, "1", "Share of levels on which the water limit acted"),
    "NNOOR": Field(SURFACE, "1", "Share of the network's inputs outside the training range"),
}
FIELDS = {"sp": _COMMON | _REFERENCE, "nn": _COMMON | _HYBRID}

_SCORED = ("NNTBSP", "NNQBSP", "NNPSBSP", "U", "PRECT", "SHFLX", "LHFLX", "TS", "SOLIN")
DEFAULT_FIELDS = {
    "sp": (*_SCORED, "V", "QRL", "QRS", "CLOUD", "FSNT", "FSNS", "FLNT", "FLNS", "NNDT", "NNDQ"),
    "nn": (*_SCORED, "NNQADD", "NNQLIM", "NNOOR"),
}
