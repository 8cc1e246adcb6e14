"""What a block of 16 cloud models stores.

Fields are (level, x, lane), top level first, periodic in x, with one spare row of zeros below the lowest level.
The grid is Arakawa's C: WIND is on a cell's west face and DESCENT on its top face.
"""

LEVELS = 28  # the lowest of the host's

# State fields. The first three are the transported scalars.
ENERGY = 0  # liquid/ice static energy over cp, less the host column's dry static energy over cp (K)
WATER = 1  # vapour and cloud (kg/kg)
PRECIPITATION = 2  # rain, snow and graupel (kg/kg)
CLOUD = 3  # cloud liquid and ice (kg/kg)
WARMTH = 4  # temperature less the host column's (K), which keeps small heating rates above float32 rounding
WIND = 5  # m/s
DESCENT = 6  # downward mass flux (kg/m2/s)
STATE_FIELDS = 7
SCALARS = 3

# Profiles that the host supplies, as (level, lane).
HOST_TEMPERATURE = 0  # K
HOST_HUMIDITY = 1  # kg/kg
HOST_WIND = 2  # along the cloud model (m/s)
HOST_CROSSWIND = 3  # m/s
PRESSURE = 4  # Pa
INTERFACE_PRESSURE = 5  # Pa; its spare row is the surface
HEATING = 6  # large-scale forcing (K/s)
MOISTENING = 7  # kg/kg/s
HOST_PROFILES = 8

# Horizontal means of the state, as (level, lane).
MEAN_WARMTH = 0
MEAN_VAPOUR = 1
MEAN_ENERGY = 2  # of ENERGY without the part that precipitation holds, as the last step's forcing left it
MEAN_WATER = 3  # of WATER, likewise
MEAN_PROFILES = 4

# Time means that radiation sees, as (host level, group of columns, lane).
SEEN_TEMPERATURE = 0
SEEN_VAPOUR = 1
SEEN_LIQUID = 2
SEEN_ICE = 3
SEEN_FIELDS = 4
