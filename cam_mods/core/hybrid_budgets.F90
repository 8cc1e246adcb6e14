! What is done to a network's tendencies so that a column keeps its water and its energy. docs/bundles.md gives the reasons.
!
! The network stands for the surface fluxes too, so with a layer's mass m = dp/g,
!
!     rain = LHFLX/Lv - sum(m DQ),
!     sum(m (cp DT + Lv DQ)) = SHFLX + LHFLX + FSNT - FSNS - FLNT + FLNS + Lf snow.
!
! Each routine takes columns first to last of the host's arrays. A value that is not finite passes, for the blow-up check.
module hybrid_budgets
  use, intrinsic :: iso_fortran_env, only: sp => real32, dp => real64
  use hybrid_activations, only: block_size
  use hybrid_constants, only: fusion_heat, gravity, heat_capacity, latent_heat, molar_mass_ratio
  use hybrid_features, only: a_mid, b_mid, r_vapour, saturate
  use hybrid_layout, only: layout_type
  implicit none
  private
  public :: limit_water, condense, diagnose_rain, carry_deficit, bound_sunlight, snowfall, close_energy

  real(sp), parameter :: minimum_humidity = 1.0e-12_sp  ! kg/kg, CAM's floor
  real(sp), parameter :: rounding_margin = 1.0e-6_sp    ! covers the host's rounding of q + dt*dq
  real(sp), parameter :: greatest_deficit = 0.2_sp      ! kg/m2, about the condensate of a cloudy column
  real(dp), parameter :: troposphere = 2.0e4_dp         ! Pa; corrections to a whole column act below this
  real(sp), parameter :: latent_warming = real(latent_heat/heat_capacity, sp)  ! K per kg/kg

contains

  ! The mass of layer k is mass(1) + mass(2)*PS.
  pure function layer_mass(layout, k) result(mass)
    type(layout_type), intent(in) :: layout
    integer, intent(in) :: k
    real(sp) :: mass(2)

    mass = real([layout%p0*(layout%hyai(k + 1) - layout%hyai(k)), layout%hybi(k + 1) - layout%hybi(k)], sp)/real(gravity, sp)
  end function layer_mass

  pure integer function troposphere_top(layout)
    type(layout_type), intent(in) :: layout

    troposphere_top = max(count(layout%p0*(layout%hyai + layout%hybi) < troposphere), 1)
  end function troposphere_top

  ! Limits drying to the water that a level holds. With `takes_heat`, what is not condensed gives no heat either.
  pure subroutine limit_water(layout, takes_heat, dt, first, last, surface_pressure, humidity, heating, moistening, &
                              water_added, limited_share)
    type(layout_type), intent(in) :: layout
    logical, intent(in) :: takes_heat
    real(sp), intent(in) :: dt
    integer, intent(in) :: first, last
    real(sp), contiguous, intent(in) :: surface_pressure(:), humidity(:, :)
    real(sp), contiguous, intent(inout) :: heating(:, :), moistening(:, :), water_added(:), limited_share(:)
    real(sp) :: mass(2), added(first:first + block_size), lowest, limited, one_level
    integer :: i, k

    one_level = 1.0_sp/real(size(humidity, 2), sp)
    limited_share(first:last) = 0.0_sp
    water_added(first:last) = 0.0_sp
    do k = 1, size(humidity, 2)
      mass = layer_mass(layout, k)
      do i = first, last
        lowest = (minimum_humidity - humidity(i, k) + rounding_margin*(abs(humidity(i, k)) + minimum_humidity))/dt
        limited = merge(lowest, moistening(i, k), moistening(i, k) < lowest) + 0.0_sp*moistening(i, k)
        limited_share(i) = limited_share(i) + merge(one_level, 0.0_sp, moistening(i, k) < lowest)
        added(i) = limited - moistening(i, k)
        water_added(i) = water_added(i) + (mass(1) + mass(2)*surface_pressure(i))*added(i)
        moistening(i, k) = limited
      end do
      if (takes_heat) heating(first:last, k) = heating(first:last, k) - latent_warming*added(:last)
    end do
  end subroutine limit_water

  ! Condenses what would end the step above saturation, by one Newton step: (q - q_sat)/(1 + Lv^2 q_sat/(Rv cp T^2)).
  pure subroutine condense(layout, dt, first, last, surface_pressure, temperature, humidity, heating, moistening)
    type(layout_type), intent(in) :: layout
    real(sp), intent(in) :: dt
    integer, intent(in) :: first, last
    real(sp), contiguous, intent(in) :: surface_pressure(:), temperature(:, :), humidity(:, :)
    real(sp), contiguous, intent(inout) :: heating(:, :), moistening(:, :)
    real(sp), parameter :: ratio = real(molar_mass_ratio, sp), slope = real(latent_heat**2/(r_vapour*heat_capacity), sp)
    real(dp) :: e_sat(first:first + block_size)
    real(sp) :: t(first:first + block_size), a, b, e, q_sat, excess, rate
    integer :: i, k

    do k = 1, size(humidity, 2)
      a = real(a_mid(layout, k), sp)
      b = real(b_mid(layout, k), sp)
      t(:last) = temperature(first:last, k) + dt*heating(first:last, k)
      call saturate(last - first + 1, t, e_sat)
      do i = first, last
        e = real(e_sat(i), sp)
        q_sat = ratio*e/max(a + b*surface_pressure(i) - (1.0_sp - ratio)*e, ratio*e)
        excess = (1.0_sp - rounding_margin)*(humidity(i, k) + dt*moistening(i, k)) - q_sat
        rate = merge(excess, 0.0_sp, excess > 0.0_sp)*t(i)**2/(dt*(t(i)**2 + slope*q_sat))
        moistening(i, k) = moistening(i, k) - rate
        heating(i, k) = heating(i, k) + latent_warming*rate
      end do
    end do
  end subroutine condense

  pure subroutine diagnose_rain(layout, first, last, surface_pressure, latent_heat_flux, moistening, rain)
    type(layout_type), intent(in) :: layout
    integer, intent(in) :: first, last
    real(sp), contiguous, intent(in) :: surface_pressure(:), latent_heat_flux(:), moistening(:, :)
    real(sp), contiguous, intent(inout) :: rain(:)
    real(sp) :: mass(2)
    integer :: k

    rain(first:last) = latent_heat_flux(first:last)/real(latent_heat, sp)
    do k = 1, size(moistening, 2)
      mass = layer_mass(layout, k)
      rain(first:last) = rain(first:last) - (mass(1) + mass(2)*surface_pressure(first:last))*moistening(first:last, k)
    end do
  end subroutine diagnose_rain

  ! Negative rain becomes a deficit, which later rain repays first. What exceeds the greatest deficit condenses out of the
  ! troposphere, in proportion to each level's water, so a column cannot make water for long.
  pure subroutine carry_deficit(layout, dt, first, last, surface_pressure, humidity, heating, moistening, rain, deficit)
    type(layout_type), intent(in) :: layout
    real(sp), intent(in) :: dt
    integer, intent(in) :: first, last
    real(sp), contiguous, intent(in) :: surface_pressure(:), humidity(:, :)
    real(sp), contiguous, intent(inout) :: heating(:, :), moistening(:, :), rain(:), deficit(:)
    real(sp), dimension(first:first + block_size) :: water, share
    real(sp) :: mass(2), owed, rate
    integer :: i, k

    water(:last) = tiny(water)
    do k = troposphere_top(layout), size(humidity, 2)
      mass = layer_mass(layout, k)
      water(:last) = water(:last) + &
                     (mass(1) + mass(2)*surface_pressure(first:last))*(humidity(first:last, k) + dt*moistening(first:last, k))
    end do
    do i = first, last
      owed = deficit(i) - dt*rain(i)
      share(i) = min(max(owed - greatest_deficit, 0.0_sp), 0.5_sp*water(i))/water(i)
      rain(i) = merge(0.0_sp, -owed/dt, owed >= 0.0_sp)
      deficit(i) = merge(owed - share(i)*water(i), 0.0_sp, owed >= 0.0_sp)
    end do
    do k = troposphere_top(layout), size(humidity, 2)
      do i = first, last
        rate = share(i)*(humidity(i, k)/dt + moistening(i, k))
        moistening(i, k) = moistening(i, k) - rate
        heating(i, k) = heating(i, k) + latent_warming*rate
      end do
    end do
  end subroutine carry_deficit

  ! No more sunlight stays below the top than enters it, and no more reaches the sea than that.
  elemental subroutine bound_sunlight(insolation, top, surface)
    real(sp), intent(in) :: insolation
    real(sp), intent(inout) :: top, surface

    top = max(min(top, insolation), 0.0_sp)
    surface = max(min(surface, top), 0.0_sp)
  end subroutine bound_sunlight

  ! The frozen part of the rain, by the temperature of the lowest level, as in the cloud model.
  elemental real(sp) function snowfall(rain, temperature)
    real(sp), intent(in) :: rain, temperature

    snowfall = rain*min(max((283.16_sp - temperature)*(1.0_sp/15.0_sp), 0.0_sp), 1.0_sp)
  end function snowfall

  ! Heats the troposphere evenly by what the column's energy lacks of its supply.
  pure subroutine close_energy(layout, first, last, surface_pressure, sensible_flux, latent_flux, fluxes, snow, heating, &
                               moistening)
    type(layout_type), intent(in) :: layout
    integer, intent(in) :: first, last
    real(sp), contiguous, intent(in) :: surface_pressure(:), sensible_flux(:), latent_flux(:), fluxes(:, :), snow(:)
    real(sp), contiguous, intent(inout) :: heating(:, :)
    real(sp), contiguous, intent(in) :: moistening(:, :)
    real(sp) :: lack(first:first + block_size), mass(2), heated(2)
    integer :: k

    lack(:last) = (sensible_flux(first:last) + latent_flux(first:last) + (fluxes(first:last, 1) - fluxes(first:last, 2)) - &
                   (fluxes(first:last, 3) - fluxes(first:last, 4)) + real(fusion_heat, sp)*snow(first:last))/real(heat_capacity, sp)
    heated = 0.0_sp
    do k = 1, size(heating, 2)
      mass = layer_mass(layout, k)
      if (k >= troposphere_top(layout)) heated = heated + mass
      lack(:last) = lack(:last) - (mass(1) + mass(2)*surface_pressure(first:last))* &
                    (heating(first:last, k) + latent_warming*moistening(first:last, k))
    end do
    lack(:last) = lack(:last)/(heated(1) + heated(2)*surface_pressure(first:last))
    do k = troposphere_top(layout), size(heating, 2)
      heating(first:last, k) = heating(first:last, k) + lack(:last)
    end do
  end subroutine close_energy

end module hybrid_budgets
