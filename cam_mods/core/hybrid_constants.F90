! CAM3's physical constants, in SI units.
module hybrid_constants
  use, intrinsic :: iso_fortran_env, only: dp => real64
  implicit none
  private

  real(dp), parameter, public :: gravity = 9.80616_dp, heat_capacity = 1004.64_dp, stefan_boltzmann = 5.67e-8_dp
  real(dp), parameter, public :: latent_heat = 2.501e6_dp, fusion_heat = 3.337e5_dp, water_density = 1000.0_dp
  real(dp), parameter, public :: molar_mass_ratio = 287.04_dp/461.5_dp  ! of water to dry air

end module hybrid_constants
