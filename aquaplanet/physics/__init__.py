"""The column schemes, and the kinds of physics that can fill the emulated region."""

from aquaplanet.physics.cloud_models import CloudModelRegion
from aquaplanet.physics.network import NetworkRegion
from aquaplanet.physics.region import Region
from hybridcam.constants import Physics

REGIONS: dict[Physics, type[Region]] = {"sp": CloudModelRegion, "nn": NetworkRegion}
