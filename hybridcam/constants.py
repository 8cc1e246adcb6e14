"""What the hosts and the tools agree on: CAM3's physical constants in SI units, the time step and the climates."""

from typing import Literal, get_args

GRAVITY = 9.80616
EARTH_RADIUS = 6.37122e6
EARTH_ROTATION = 7.292e-5
GAS_CONSTANT_DRY = 287.04
GAS_CONSTANT_VAPOUR = 461.5
HEAT_CAPACITY_DRY = 1004.64
LATENT_VAPORISATION = 2.501e6
LATENT_FUSION = 3.337e5
VON_KARMAN = 0.4
FREEZING_POINT = 273.15
WATER_DENSITY = 1000.0
REFERENCE_PRESSURE = 1.0e5
SECONDS_PER_DAY = 86400
STEP_SECONDS = 1800  # of the paper's runs, and of all training data
STEPS_PER_DAY = SECONDS_PER_DAY // STEP_SECONDS

BLOCK_WIDTH = 16  # columns that the builtin host advances together, one in each SIMD lane
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")

Physics = Literal["sp", "nn"]
Climate = Literal["control", "plus4k"]
CLIMATES: tuple[Climate, ...] = get_args(Climate)
