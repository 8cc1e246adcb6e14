! A network's input vector from the state of the host's columns. Training and both hosts use this one implementation.
module hybrid_features
  use, intrinsic :: iso_fortran_env, only: sp => real32, dp => real64
  use hybrid_activations, only: block_size
  use hybrid_constants, only: gravity, heat_capacity, latent_heat
  use hybrid_layout, only: layout_type, transform_buoyancy, transform_relative, transform_remainder, transform_rh, &
                           transform_rh_bounded, transform_rh_upstream, transform_scaled, var_dt_known, var_ps, var_q, var_t
  implicit none
  private
  public :: column_field, compute_features, relative_humidity, saturate, a_mid, b_mid

  real(dp), parameter, public :: r_dry = 287.0_dp, r_vapour = 461.0_dp  ! as ClimScale rounds them
  real(dp), parameter :: least_deficit = 1.0e-4_dp                      ! kg/kg
  real(sp), parameter, public :: trace_humidity = 1.0e-6_sp             ! kg/kg; a relative tendency is DQ/(Q + this)

  ! One of the host's variables as (column, level), with one level for a scalar. The host passes an array of these,
  ! indexed by hybrid_layout's var_* constants.
  type :: column_field
    real(sp), pointer, contiguous :: values(:, :) => null()
  end type column_field

contains

  ! The unnormalised inputs of columns first to last. Those of a variable that the host left out are not touched.
  subroutine compute_features(layout, fields, first, last, features)
    type(layout_type), intent(in) :: layout
    type(column_field), intent(in) :: fields(:)
    integer, intent(in) :: first, last
    real(sp), intent(inout) :: features(block_size, *)
    integer :: i, k, j, n, bottom

    n = last - first + 1
    bottom = size(layout%hyai) - 1
    j = 1
    do i = 1, size(layout%inputs)
      associate (input => layout%inputs(i), field => fields(layout%inputs(i)%variable), &
                 t => fields(var_t), q => fields(var_q), ps => fields(var_ps))
        if (associated(field%values)) then
          select case (input%transform)
          case (transform_rh, transform_rh_bounded, transform_rh_upstream)
            do k = input%first, input%last
              call relative_humidity(input%transform, n, a_mid(layout, k), b_mid(layout, k), ps%values(first:last, 1), &
                                     t%values(first:last, k), q%values(first:last, k), features(:, j + k - input%first))
            end do
          case (transform_buoyancy)
            call plume_buoyancy(layout, input%first, input%last, n, ps%values(first:last, 1), t%values(first:last, :), &
                                q%values(first:last, :), features(1, j))
          case (transform_scaled)
            call scaled_flux(n, a_mid(layout, bottom), b_mid(layout, bottom), ps%values(first:last, 1), &
                             t%values(first:last, bottom), q%values(first:last, bottom), field%values(first:last, 1), &
                             features(:, j))
          case (transform_remainder)
            do k = input%first, input%last
              features(:n, j + k - input%first) = field%values(first:last, k) - fields(var_dt_known)%values(first:last, k)
            end do
          case (transform_relative)
            do k = input%first, input%last
              features(:n, j + k - input%first) = field%values(first:last, k)/(q%values(first:last, k) + trace_humidity)
            end do
          case default
            do k = input%first, input%last
              features(:n, j + k - input%first) = field%values(first:last, k)
            end do
          end select
        end if
        j = j + input%last - input%first + 1
      end associate
    end do
  end subroutine compute_features

  ! The pressure in the middle of level k is a_mid + b_mid*PS.
  pure real(dp) function a_mid(layout, k)
    type(layout_type), intent(in) :: layout
    integer, intent(in) :: k

    a_mid = 0.5_dp*layout%p0*sum(layout%hyai(k:k + 1))
  end function a_mid

  pure real(dp) function b_mid(layout, k)
    type(layout_type), intent(in) :: layout
    integer, intent(in) :: k

    b_mid = 0.5_dp*sum(layout%hybi(k:k + 1))
  end function b_mid

  ! RH = (Rv/Rd) p q / e_sat(T), a fraction. Its two variants differ from that in cold air only.
  pure subroutine relative_humidity(transform, n, a, b, surface_pressure, temperature, humidity, rh)
    integer, intent(in) :: transform, n
    real(dp), intent(in) :: a, b  ! the level's pressure is a + b*surface_pressure
    real(sp), intent(in) :: surface_pressure(n), temperature(n), humidity(n)  ! Pa, K, kg/kg
    real(sp), intent(out) :: rh(n)
    real(dp) :: e_sat(block_size)
    integer :: i

    call saturate(n, temperature, e_sat)
    if (transform == transform_rh_upstream) then
      e_sat(:n) = merge(e_sat(:n), upstream_cold_pressure(real(temperature, dp)), temperature > 185.0_sp)
    end if
    do i = 1, n
      rh(i) = real((r_vapour/r_dry)*(a + b*real(surface_pressure(i), dp))*real(humidity(i), dp)/e_sat(i), sp)
    end do
    if (transform == transform_rh_bounded) rh = bounded_in_cold_air(rh, temperature)
  end subroutine relative_humidity

  ! Of the excess over the ceiling, nothing counts below -40 C and all of it above -20 C, where a network has to see
  ! supersaturation to remove it.
  elemental real(sp) function bounded_in_cold_air(rh, temperature)
    real(sp), intent(in) :: rh, temperature
    real(sp), parameter :: ceiling = 1.2_sp, cold = 233.16_sp, warm = 253.16_sp
    real(sp) :: share

    share = min(max((temperature - cold)*(1.0_sp/(warm - cold)), 0.0_sp), 1.0_sp)
    bounded_in_cold_air = min(rh, ceiling) + share*max(rh - ceiling, 0.0_sp)
  end function bounded_in_cold_air

  ! In Pa, at or below 185 K. SPCAM3's own coupling has 185 in place of the first factor d of saturation_pressure's
  ! cold_ice, which makes the pressure 175 to 1800 times too high.
  elemental real(dp) function upstream_cold_pressure(temperature)
    real(dp), intent(in) :: temperature

    upstream_cold_pressure = 100.0_dp*(0.00763685_dp + 185.0_dp*(1.51069e-4_dp &
                                                                 + max(temperature - 273.16_dp, -100.0_dp)*7.48215e-7_dp))
  end function upstream_cold_pressure

  ! The buoyancy of an undiluted plume from the lowest level, in m/s2 (after Beucler et al. 2024):
  ! B = g (h_plume - h_sat)/(kappa cp T), with h_sat = cp T + Lv q_sat + g z and kappa = 1 + Lv^2 q_sat/(Rv cp T^2).
  ! Heights are hydrostatic, with virtual temperature, and count from the lowest level.
  pure subroutine plume_buoyancy(layout, top, lowest, n, surface_pressure, temperature, humidity, buoyancy)
    type(layout_type), intent(in) :: layout
    integer, intent(in) :: top, lowest  ! the levels wanted
    integer, intent(in) :: n
    real(sp), intent(in) :: surface_pressure(n)
    real(sp), intent(in) :: temperature(:, :), humidity(:, :)  ! (column, level); `contiguous` would have them copied
    real(sp), intent(inout) :: buoyancy(block_size, top:lowest)
    real(dp), dimension(block_size) :: t, p, e_sat, virtual, plume_energy  ! the last is h_plume - g z
    real(dp) :: a, b, p_below, virtual_below, q_sat
    integer :: i, k, bottom

    bottom = size(temperature, 2)
    do k = bottom, top, -1
      a = a_mid(layout, k)
      b = b_mid(layout, k)
      t(:n) = real(temperature(:, k), dp)
      if (k == bottom) then
        plume_energy(:n) = heat_capacity*t(:n) + latent_heat*real(humidity(:, k), dp)
        p(:n) = a + b*real(surface_pressure, dp)
        virtual(:n) = t(:n)
      end if
      do i = 1, n
        p_below = p(i)
        virtual_below = virtual(i)
        p(i) = a + b*real(surface_pressure(i), dp)
        virtual(i) = t(i)*(1.0_dp + (r_vapour/r_dry - 1.0_dp)*real(humidity(i, k), dp))
        plume_energy(i) = plume_energy(i) - 0.5_dp*r_dry*(virtual(i) + virtual_below)*log_ratio(p_below, p(i))
      end do
      if (k > lowest) cycle
      call saturate(n, temperature(:, k), e_sat)
      do i = 1, n
        q_sat = (r_dry/r_vapour)*e_sat(i)/p(i)
        buoyancy(i, k) = real(gravity*t(i)*(plume_energy(i) - heat_capacity*t(i) - latent_heat*q_sat) &
                              /(heat_capacity*t(i)**2 + (latent_heat**2/r_vapour)*q_sat), sp)
      end do
    end do
  end subroutine plume_buoyancy

  ! ln(u/v) by a Pade approximant, which vectorises where log does not. It is within 3e-6 up to a ratio of 3.
  elemental real(dp) function log_ratio(u, v)
    real(dp), intent(in) :: u, v
    real(dp) :: x

    x = (u - v)/(u + v)
    log_ratio = 2.0_dp*x*(945.0_dp + x**2*(64.0_dp*x**2 - 735.0_dp))/(945.0_dp + x**2*(225.0_dp*x**2 - 1050.0_dp))
  end function log_ratio

  ! LHFLX/(Lv max(q_sat - q, 1e-4)) at the lowest level, in kg/m2/s (after Beucler et al. 2024).
  pure subroutine scaled_flux(n, a, b, surface_pressure, temperature, humidity, flux, scaled)
    integer, intent(in) :: n
    real(dp), intent(in) :: a, b  ! the level's pressure is a + b*surface_pressure
    real(sp), intent(in) :: surface_pressure(n), temperature(n), humidity(n), flux(n)  ! Pa, K, kg/kg, W/m2
    real(sp), intent(out) :: scaled(n)
    real(dp) :: e_sat(block_size), deficit
    integer :: i

    call saturate(n, temperature, e_sat)
    do i = 1, n
      deficit = (r_dry/r_vapour)*e_sat(i)/(a + b*real(surface_pressure(i), dp)) - real(humidity(i), dp)
      scaled(i) = real(real(flux(i), dp)/(latent_heat*max(deficit, least_deficit)), sp)
    end do
  end subroutine scaled_flux

  ! The one loop over saturation_pressure. With a single caller, the compiler inlines and vectorises it.
  pure subroutine saturate(n, temperature, e_sat)
    integer, intent(in) :: n
    real(sp), intent(in) :: temperature(n)
    real(dp), intent(out) :: e_sat(n)
    integer :: i

    do i = 1, n
      e_sat(i) = saturation_pressure(real(temperature(i), dp))
    end do
  end subroutine saturate

  ! In Pa: the polynomials with which ClimScale trains, over liquid and ice, blended between 253.16 and 273.16 K.
  ! Their terms cancel to one part in a million in the cold, hence double precision.
  elemental real(dp) function saturation_pressure(temperature)
    real(dp), intent(in) :: temperature
    real(dp), parameter :: a(0:8) = [6.11239921_dp, 0.443987641_dp, 1.42986287e-2_dp, 2.64847430e-4_dp, &
                                     3.02950461e-6_dp, 2.06739458e-8_dp, 6.40689451e-11_dp, -9.52447341e-14_dp, &
                                     -9.76195544e-16_dp]
    real(dp), parameter :: b(0:8) = [6.11147274_dp, 0.503160820_dp, 1.88439774e-2_dp, 4.20895665e-4_dp, &
                                     6.15021634e-6_dp, 6.02588177e-8_dp, 3.85852041e-10_dp, 1.46898966e-12_dp, &
                                     2.52751365e-15_dp]
    real(dp) :: d, liquid, ice, cold_ice, liquid_share

    d = max(temperature - 273.16_dp, -100.0_dp)
    ! The liquid polynomial fails below -80 C, where its share is zero.
    liquid = a(0) + d*(a(1) + d*(a(2) + d*(a(3) + d*(a(4) + d*(a(5) + d*(a(6) + d*(a(7) + d*a(8))))))))
    ice = b(0) + d*(b(1) + d*(b(2) + d*(b(3) + d*(b(4) + d*(b(5) + d*(b(6) + d*(b(7) + d*b(8))))))))
    cold_ice = 0.00763685_dp + d*(1.51069e-4_dp + d*7.48215e-7_dp)
    ice = merge(ice, cold_ice, temperature > 185.0_dp)
    liquid_share = merge(1.0_dp, max((temperature - 253.16_dp)*0.05_dp, 0.0_dp), temperature > 273.15_dp)
    saturation_pressure = 100.0_dp*(liquid_share*liquid + (1.0_dp - liquid_share)*ice)
  end function saturation_pressure

end module hybrid_features
