! Radiative heating and fluxes of `lanes` host columns: under the clouds of a reference run, or the clear sky of a hybrid.
module hybrid_radiation
  use, intrinsic :: iso_fortran_env, only: sp => real32
  use hybrid_activations, only: lanes
  use hybrid_constants, only: heat_capacity
  use hybrid_longwave, only: add_longwave, describe_emission, longwave_rows
  use hybrid_optics, only: spectral_point, absorption_depth, air_rows, describe_air, describe_cloud, describe_vapour, &
                           gas_absorption, gas_rows, mass, water_rows
  use hybrid_shortwave, only: sun_type, add_shortwave, describe_sun, shortwave_rows
  implicit none
  private
  public :: radiate, radiation_work_size

  ! Rows of the work array, each (lane, layer).
  integer, parameter :: of_temperature = 1, of_humidity = 2, of_liquid = 3, of_ice = 4, depth = 5, net = 6, air = 7, &
                        water = air + air_rows, streams = water + water_rows, &
                        gas = streams + max(2*longwave_rows, shortwave_rows)

contains

  pure integer function radiation_work_size(levels, cells, points)
    integer, intent(in) :: levels, cells, points

    radiation_work_size = lanes*(levels + 1)*(gas - 1 + gas_rows*merge(points, 1, cells > 1))
  end function radiation_work_size

  ! Each host column has `cells` columns of its own temperature and water. Negative water counts as none.
  pure subroutine radiate(levels, cells, longwave, shortwave, interface_pressure, ozone, gases, boundary, temperature, &
                          humidity, longwave_heating, shortwave_heating, fluxes, work, liquid, ice, by_point)
    integer, intent(in) :: levels, cells
    type(spectral_point), intent(in) :: longwave(:), shortwave(:)
    real(sp), intent(in) :: interface_pressure(lanes, levels + 1)      ! Pa
    real(sp), intent(in) :: ozone(lanes, levels), gases(lanes, 5)      ! mol/mol; CO2, CH4, N2O, CFC-11, CFC-12
    real(sp), intent(in) :: boundary(lanes, 3)                         ! TS (K), SOLIN (W/m2), COSZRS
    real(sp), intent(in), dimension(lanes, cells, levels) :: temperature, humidity                  ! K, kg/kg
    real(sp), intent(out), dimension(lanes, cells, levels) :: longwave_heating, shortwave_heating  ! K/s
    real(sp), intent(out) :: fluxes(lanes, cells, 4)                   ! W/m2: FSNT, FSNS (down), FLNT, FLNS (up)
    real(sp), intent(inout) :: work(lanes, levels + 1, *)              ! of length radiation_work_size
    real(sp), intent(in), dimension(lanes, cells, levels), optional :: liquid, ice  ! kg/kg
    ! For the fit: each point's net downward flux is put here, and the other results mean nothing.
    real(sp), intent(inout), optional :: by_point(lanes, levels + 1, size(longwave) + size(shortwave))
    type(sun_type) :: sun
    integer :: layers, n, cell, g

    layers = levels + 1
    n = lanes*layers
    call describe_air(layers, interface_pressure, ozone, gases, work(1, 1, air))
    sun = describe_sun(boundary(:, 2), boundary(:, 3))
    do cell = 1, cells
      call take_cell(temperature, temperature(:, cell, 1), work(:, :, of_temperature))
      call take_cell(humidity, humidity(:, cell, 1), work(:, :, of_humidity))
      call describe_vapour(n, work(1, 1, air), work(1, 1, of_temperature), work(1, 1, of_humidity), work(1, 1, water))
      if (present(liquid)) then
        call take_cell(liquid, spread(0.0_sp, 1, lanes), work(:, :, of_liquid))
        call take_cell(ice, spread(0.0_sp, 1, lanes), work(:, :, of_ice))
        call describe_cloud(n, work(1, 1, air), work(1, 1, of_temperature), work(1, 1, of_liquid), work(1, 1, of_ice), &
                            work(1, 1, water))
      end if
      call describe_emission(layers, work(1, 1, air), work(1, 1, water), work(1, 1, of_temperature), boundary(:, 1), &
                             work(1, 1, streams))

      work(:, :, net) = 0.0_sp
      do g = 1, size(longwave)
        call absorb(longwave(g), g, work)
        call add_longwave(layers, longwave(g), work(1, 1, water), work(1, 1, depth), work(1, 1, streams), work(1, 1, net))
        if (present(by_point)) call set_apart(work(:, :, net), by_point(:, :, g))
      end do
      call converge(work(:, :, net), longwave_heating)
      fluxes(:, cell, 3) = -work(:, 1, net)
      fluxes(:, cell, 4) = -work(:, layers, net)

      work(:, :, net) = 0.0_sp
      do g = 1, merge(size(shortwave), 0, any(sun%insolation > 0.0_sp))
        call absorb(shortwave(g), size(longwave) + g, work)
        call add_shortwave(layers, shortwave(g), sun, work(1, 1, air), work(1, 1, water), present(liquid), work(1, 1, depth), &
                           work(1, 1, streams), work(1, 1, net))
        if (present(by_point)) call set_apart(work(:, :, net), by_point(:, :, size(longwave) + g))
      end do
      call converge(work(:, :, net), shortwave_heating)
      fluxes(:, cell, 1) = work(:, 1, net)
      fluxes(:, cell, 2) = work(:, layers, net)
    end do

  contains

    pure subroutine take_cell(field, above, row)
      real(sp), intent(in) :: field(lanes, cells, levels), above(lanes)
      real(sp), intent(out) :: row(lanes, layers)

      row(:, 1) = above
      row(:, 2:) = field(:, cell, :)
    end subroutine take_cell

    ! The optics of the gases are worked out for the first cell, and kept for any others.
    pure subroutine absorb(point, number, rows)
      type(spectral_point), intent(in) :: point
      integer, intent(in) :: number
      real(sp), intent(inout) :: rows(n, *)
      integer :: own

      own = gas + merge(gas_rows*(number - 1), 0, cells > 1)
      if (cell == 1) call gas_absorption(n, point, rows(1, air), rows(1, own))
      call absorption_depth(n, point, rows(1, own), rows(1, water), present(liquid), rows(1, depth))
    end subroutine absorb

    pure subroutine set_apart(flux, kept)
      real(sp), intent(inout) :: flux(n)
      real(sp), intent(out) :: kept(n)

      kept = flux
      flux = 0.0_sp
    end subroutine set_apart

    pure subroutine converge(flux, heating)
      real(sp), intent(in) :: flux(lanes, layers)
      real(sp), intent(inout) :: heating(lanes, cells, levels)

      heating(:, cell, :) = (flux(:, :levels) - flux(:, 2:))/(real(heat_capacity, sp)*work(:, 2:, air - 1 + mass))
    end subroutine converge

  end subroutine radiate

end module hybrid_radiation
