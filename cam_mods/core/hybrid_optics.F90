! Optical depths of gases and clouds, shared by the longwave and the shortwave.
!
! Arrays hold `lanes` columns and one layer more than the model: the first is the air above the model top, a cloudless
! copy of the top level, as in CAM3. Where layers do not interact they are taken as one run of n = lanes*layers cells.
module hybrid_optics
  use, intrinsic :: iso_c_binding, only: sp => c_float
  use hybrid_activations, only: lanes
  use hybrid_constants, only: gravity, molar_mass_ratio
  use hybrid_exponentials, only: exponentiate, take_logarithm
  implicit none
  private
  public :: spectral_point, describe_air, describe_vapour, describe_cloud, gas_absorption, absorption_depth
  public :: add_cloud_depth, ice_radii, warmth_of

  integer, parameter :: knots = 8
  ! Pa. Two are the levels on either side of 96 hPa, where RRTMG changes from one set of tables to another.
  real(sp), parameter :: log_knots(knots) = log([1.0e2_sp, 6.0e2_sp, 2.5e3_sp, 8.8e3_sp, 1.03e4_sp, 2.2e4_sp, 5.0e4_sp, 1.0e5_sp])

  ! cam_mods/radiation/coefficients.py says what each number means.
  type, bind(c) :: spectral_point
    real(sp) :: dry(knots), vapour(knots), ozone(2), co2_exponent(3), dry_warming(2), vapour_warming(2), continuum, trace(4)
    real(sp) :: cloud_absorption(3), planck(3), diffusivity, sunlight, rayleigh, cloud_scattering(3), cloud_asymmetry(3)
  end type spectral_point
  integer, parameter, public :: point_length = 45

  ! Rows of `air`, which all the cloud-model columns of a host column share.
  integer, parameter, public :: mass = 1, upper_share = 2, air_rows = 17
  integer, parameter :: pressure = 3, height = 4, ozone_path = 5, log_co2 = 6, trace = 7, passed = 11
  ! Rows of `water`. The last five are in kg/m2, and those of ice are scaled by the size of its crystals.
  integer, parameter, public :: warmth = 1, vapour = 3, water_rows = 7
  integer, parameter :: warmth_height = 2, continuum = 4, droplets = 5, small_ice = 6, large_ice = 7
  ! Rows of `gas`, for one spectral point.
  integer, parameter, public :: gas_rows = 3
  integer, parameter :: dry_absorption = 1, vapour_absorption = 2, trace_depth = 3

  ! Effective radii in micrometres: CAM3's table by temperature, held within the range of RRTMG's optics.
  real(sp), parameter :: ice_kelvin(9) = [194.0_sp, 201.0_sp, 209.0_sp, 214.0_sp, 226.0_sp, 235.0_sp, 240.0_sp, 245.0_sp, 258.0_sp]
  real(sp), parameter :: ice_radius(9) = [13.0_sp, 18.7_sp, 27.8_sp, 31.3_sp, 37.8_sp, 44.8_sp, 52.5_sp, 65.6_sp, 130.0_sp]

contains

  ! The temperature variable of the fits, held at its ends outside 150 to 330 K.
  pure subroutine warmth_of(n, temperature, values)
    integer, intent(in) :: n
    real(sp), intent(in) :: temperature(n)
    real(sp), intent(out) :: values(n)

    values = min(max(0.01_sp*temperature - 2.5_sp, -1.0_sp), 0.8_sp)
  end subroutine warmth_of

  ! `height` is a scaled log pressure, and `upper_share` the weight of the layer above in the temperature of a layer's top.
  pure subroutine describe_air(layers, interface_pressure, ozone, gases, air)
    integer, intent(in) :: layers
    real(sp), intent(in) :: interface_pressure(lanes, layers), ozone(lanes, layers - 1)  ! Pa, mol/mol
    real(sp), intent(in) :: gases(lanes, 5)  ! CO2, CH4, N2O, CFC-11 and CFC-12, mol/mol
    real(sp), intent(out) :: air(lanes, layers, air_rows)
    real(sp), parameter :: usual(5) = [355.0e-6_sp, 1.714e-6_sp, 0.311e-6_sp, 0.280e-9_sp, 0.503e-9_sp]
    real(sp), parameter :: ozone_mass_per_volume = 47.9982_sp/28.9644_sp
    real(sp) :: amounts(lanes, 5), top(lanes), broadened(lanes)
    integer :: j, k

    do j = 1, 5
      amounts(:, j) = gases(:, j)/usual(j)
    end do
    ! The bands of CH4 and N2O are partly saturated, so their absorption grows more slowly than their amounts.
    call take_logarithm(3*lanes, amounts)
    amounts(:, 2) = 0.5_sp*amounts(:, 2)
    amounts(:, 3) = 0.6_sp*amounts(:, 3)
    call exponentiate(2*lanes, amounts(1, 2))

    top = 0.0_sp
    do k = 1, layers
      air(:, k, mass) = (interface_pressure(:, k) - top)*real(1/gravity, sp)
      air(:, k, pressure) = 0.5_sp*(interface_pressure(:, k) + top)
      air(:, k, height) = air(:, k, pressure)
      air(:, k, upper_share) = top
      air(:, k, ozone_path) = air(:, k, mass)*ozone_mass_per_volume*max(ozone(:, max(k - 1, 1)), 0.0_sp)
      air(:, k, log_co2) = amounts(:, 1)
      broadened = air(:, k, mass)*sqrt(air(:, k, pressure)*1.0e-5_sp + 0.02_sp)
      air(:, k, trace) = broadened*amounts(:, 2)
      air(:, k, trace + 1) = broadened*amounts(:, 3)
      air(:, k, trace + 2) = air(:, k, mass)*amounts(:, 4)
      air(:, k, trace + 3) = air(:, k, mass)*amounts(:, 5)
      top = interface_pressure(:, k)
    end do
    call take_logarithm(lanes*layers, air(1, 1, height))
    call take_logarithm(lanes*layers, air(1, 1, upper_share))
    air(:, 1, upper_share) = 0.0_sp
    do k = 2, layers
      air(:, k, upper_share) = (air(:, k, height) - air(:, k, upper_share))/(air(:, k, height) - air(:, k - 1, height))
    end do
    do j = 1, knots - 1
      air(:, :, passed + j - 1) = min(max((air(:, :, height) - log_knots(j))*(1.0_sp/(log_knots(j + 1) - log_knots(j))), &
                                          0.0_sp), 1.0_sp)
    end do
    air(:, :, height) = -0.25_sp*(air(:, :, height) - log(2.0e4_sp))
  end subroutine describe_air

  ! Gas optics at 250 K. The logarithm of absorption is piecewise linear in that of pressure.
  pure subroutine gas_absorption(n, point, air, gas)
    integer, intent(in) :: n
    type(spectral_point), intent(in) :: point
    real(sp), intent(in) :: air(n, air_rows)
    real(sp), intent(out) :: gas(n, gas_rows)
    real(sp) :: dry, wet
    integer :: i, j

    do i = 1, n
      dry = point%co2_exponent(1) + point%co2_exponent(2)*air(i, height) + point%co2_exponent(3)*air(i, log_co2)
      dry = point%dry(1) + dry*air(i, log_co2)
      wet = point%vapour(1)
      do j = 2, knots
        dry = dry + point%dry(j)*air(i, passed + j - 2)
        wet = wet + point%vapour(j)*air(i, passed + j - 2)
      end do
      gas(i, dry_absorption) = dry
      gas(i, vapour_absorption) = wet
      gas(i, trace_depth) = point%ozone(1) + point%ozone(2)*air(i, height)
    end do
    call exponentiate(n*gas_rows, gas)
    do i = 1, n
      gas(i, dry_absorption) = gas(i, dry_absorption)*air(i, mass)
      gas(i, trace_depth) = gas(i, trace_depth)*air(i, ozone_path) + (point%trace(1)*air(i, trace) + &
                            point%trace(2)*air(i, trace + 1) + point%trace(3)*air(i, trace + 2) + point%trace(4)*air(i, trace + 3))
    end do
  end subroutine gas_absorption

  pure subroutine describe_vapour(n, air, temperature, humidity, water)
    integer, intent(in) :: n
    real(sp), intent(in) :: air(n, air_rows), temperature(n), humidity(n)  ! K, kg/kg
    real(sp), intent(inout) :: water(n, water_rows)
    real(sp) :: amount
    integer :: i

    call warmth_of(n, temperature, water(:, warmth))
    ! The self-continuum grows with vapour pressure, and by 2.2% for each kelvin below 296 K.
    water(:, continuum) = 2.2_sp*(0.46_sp - water(:, warmth))
    call exponentiate(n, water(:, continuum))
    do i = 1, n
      amount = min(max(humidity(i), 0.0_sp), 1.0_sp)
      water(i, warmth_height) = water(i, warmth)*air(i, height)
      water(i, vapour) = air(i, mass)*amount
      water(i, continuum) = water(i, continuum)*water(i, vapour)*amount*air(i, pressure)*(1.0e-3_sp/real(molar_mass_ratio, sp))
    end do
  end subroutine describe_vapour

  pure subroutine ice_radii(n, temperature, radius)
    integer, intent(in) :: n
    real(sp), intent(in) :: temperature(n)
    real(sp), intent(out) :: radius(n)
    real(sp), parameter :: spans(8) = ice_kelvin(2:) - ice_kelvin(:8), slopes(8) = (ice_radius(2:) - ice_radius(:8))/spans
    integer :: i, j

    do i = 1, n
      radius(i) = ice_radius(1)
      do j = 1, size(spans)
        radius(i) = radius(i) + slopes(j)*min(max(temperature(i) - ice_kelvin(j), 0.0_sp), spans(j))
      end do
    end do
  end subroutine ice_radii

  ! Ice has a cross-section of nearly 1/radius; the rest is interpolated between the least and the greatest size.
  pure subroutine describe_cloud(n, air, temperature, liquid, ice, water)
    integer, intent(in) :: n
    real(sp), intent(in) :: air(n, air_rows), temperature(n), liquid(n), ice(n)  ! K, kg/kg
    real(sp), intent(inout) :: water(n, water_rows)
    real(sp) :: large, crystals
    integer :: i

    call ice_radii(n, temperature, water(:, large_ice))
    do i = 1, n
      large = (water(i, large_ice) - ice_radius(1))*(1.0_sp/(ice_radius(9) - ice_radius(1)))
      crystals = air(i, mass)*min(max(ice(i), 0.0_sp), 0.1_sp)*ice_radius(1)/water(i, large_ice)
      water(i, droplets) = air(i, mass)*min(max(liquid(i), 0.0_sp), 0.1_sp)
      water(i, small_ice) = crystals*(1.0_sp - large)
      water(i, large_ice) = crystals*large
    end do
  end subroutine describe_cloud

  pure subroutine add_cloud_depth(n, coefficients, water, depth)
    integer, intent(in) :: n
    real(sp), intent(in) :: coefficients(3), water(n, water_rows)
    real(sp), intent(inout) :: depth(n)

    depth = depth + (coefficients(1)*water(:, droplets) + coefficients(2)*water(:, small_ice) + coefficients(3)*water(:, large_ice))
  end subroutine add_cloud_depth

  ! Warmth changes each gas's absorption by nearly exp(2y), in a form that is never negative.
  pure subroutine absorption_depth(n, point, gas, water, is_cloudy, depth)
    integer, intent(in) :: n
    type(spectral_point), intent(in) :: point
    real(sp), intent(in) :: gas(n, gas_rows), water(n, water_rows)
    logical, intent(in) :: is_cloudy
    real(sp), intent(out) :: depth(n)
    real(sp) :: dry, wet
    integer :: i

    do i = 1, n
      dry = point%dry_warming(1)*water(i, warmth) + point%dry_warming(2)*water(i, warmth_height)
      wet = point%vapour_warming(1)*water(i, warmth) + point%vapour_warming(2)*water(i, warmth_height)
      depth(i) = gas(i, trace_depth) + point%continuum*water(i, continuum) + &
                 gas(i, dry_absorption)*(1.0_sp + dry*(1.0_sp + 0.5_sp*dry))**2 + &
                 gas(i, vapour_absorption)*water(i, vapour)*(1.0_sp + wet*(1.0_sp + 0.5_sp*wet))**2
    end do
    if (is_cloudy) call add_cloud_depth(n, point%cloud_absorption, water, depth)
  end subroutine absorption_depth

end module hybrid_optics
