! The radiation scheme for C callers, and so for the builtin host's cloud models and for the fit.
module hybrid_radiation_c_api
  use, intrinsic :: iso_c_binding, only: c_float, c_int
  use hybrid_activations, only: lanes
  use hybrid_optics, only: spectral_point, ice_radii
  use hybrid_radiation, only: radiate, radiation_work_size
  use hybrid_shortwave, only: sun_type, describe_sun
  implicit none
  private
  public :: c_radiation_work_size, c_radiate, c_optical_setup

contains

  integer(c_int) function c_radiation_work_size(levels, cells, points) bind(c, name='hybrid_radiation_work_size')
    integer(c_int), value :: levels, cells, points

    c_radiation_work_size = radiation_work_size(levels, cells, points)
  end function c_radiation_work_size

  ! The arrays are those of `radiate`.
  subroutine c_radiate(sizes, points, interface_pressure, ozone, gases, boundary, temperature, humidity, liquid, ice, &
                       longwave_heating, shortwave_heating, fluxes, work, by_point) bind(c, name='hybrid_radiate')
    integer(c_int), intent(in) :: sizes(5)  ! levels, cells, longwave and shortwave points; 1 if by_point is wanted
    type(spectral_point), intent(in) :: points(sizes(3) + sizes(4))
    real(c_float), intent(in), dimension(*) :: interface_pressure, ozone, gases, boundary, temperature, humidity, liquid, ice
    real(c_float), intent(inout), dimension(*) :: longwave_heating, shortwave_heating, fluxes, work, by_point

    if (sizes(5) == 0) then
      call radiate(sizes(1), sizes(2), points(:sizes(3)), points(sizes(3) + 1:), interface_pressure, ozone, gases, boundary, &
                   temperature, humidity, longwave_heating, shortwave_heating, fluxes, work, liquid, ice)
    else
      call radiate(sizes(1), sizes(2), points(:sizes(3)), points(sizes(3) + 1:), interface_pressure, ozone, gases, boundary, &
                   temperature, humidity, longwave_heating, shortwave_heating, fluxes, work, liquid, ice, by_point)
    end if
  end subroutine c_radiate

  ! The radius of ice in micrometres, and the sea's albedo for the beam, which the fit gives to its teacher.
  subroutine c_optical_setup(n, blocks, temperature, cos_zenith, radius, albedo) bind(c, name='hybrid_optical_setup')
    integer(c_int), value :: n, blocks
    real(c_float), intent(in) :: temperature(n), cos_zenith(lanes, blocks)
    real(c_float), intent(out) :: radius(n), albedo(lanes, blocks)
    type(sun_type) :: sun
    integer :: i

    call ice_radii(n, temperature, radius)
    do i = 1, blocks
      sun = describe_sun(cos_zenith(:, i), cos_zenith(:, i))
      albedo(:, i) = sun%sea_albedo
    end do
  end subroutine c_optical_setup

end module hybrid_radiation_c_api
