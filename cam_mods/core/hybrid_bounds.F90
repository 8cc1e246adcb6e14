! Physical bounds that no reference run leaves. A run beyond one goes on, but its climate is no longer credible.
! docs/bundles.md gives the margins.
module hybrid_bounds
  use, intrinsic :: iso_fortran_env, only: sp => real32, dp => real64
  use hybrid_activations, only: block_size
  use hybrid_features, only: column_field, relative_humidity
  use hybrid_layout, only: transform_rh, var_lhflx, var_ps, var_q, var_shflx, var_t
  implicit none
  private
  public :: bounds, departure_type, check_bounds

  integer, parameter, public :: n_bounds = 6

  type :: bound_type
    integer :: variable
    real(sp) :: lowest, highest
    character(64) :: statement
  end type bound_type

  ! History records a bound by its place here, so the order is fixed.
  type(bound_type), parameter :: bounds(n_bounds) = [ &
    bound_type(var_q, 0.0_sp, 10.0_sp, 'humidity up to 10 times saturation at 10-500 hPa'), &
    bound_type(var_q, 0.0_sp, 3.0_sp, 'humidity up to 3 times saturation below 500 hPa'), &
    bound_type(var_lhflx, -700.0_sp, 4000.0_sp, 'latent heat flux of -700 to 4000 W/m2'), &
    bound_type(var_shflx, -500.0_sp, 1000.0_sp, 'sensible heat flux of -500 to 1000 W/m2'), &
    bound_type(var_ps, 80000.0_sp, 110000.0_sp, 'surface pressure of 80000 to 110000 Pa'), &
    bound_type(var_t, 140.0_sp, 340.0_sp, 'temperature of 140 to 340 K')]

  real(dp), parameter :: reference_pressure = 1.0e5_dp, cloud_top = 1.0e3_dp, middle = 5.0e4_dp  ! Pa
  real(sp), parameter :: harmless_humidity = 2.0e-5_sp  ! kg/kg; not counted, since very cold air holds next to nothing

  ! One place at which a bound was left.
  type :: departure_type
    integer :: column = 0  ! 0 if there is none
    integer :: level = 0   ! 0 for a surface field
    real(sp) :: value = 0.0_sp
  end type departure_type

contains

  ! Checks those of T, Q, PS, SHFLX and LHFLX that the host supplies; Q needs T and PS. A NaN passes, as it is a blow-up.
  pure subroutine check_bounds(a, b, fields, first, last, left, found)
    real(dp), intent(in) :: a(:), b(:)         ! the pressure in the middle of level k is a(k) + b(k)*PS
    type(column_field), intent(in) :: fields(:)
    integer, intent(in) :: first, last         ! columns
    real(sp), intent(out) :: left(first:last)  ! the number of the last bound that each column has left, or 0
    type(departure_type), intent(out) :: found(n_bounds)
    real(sp) :: rh(block_size)
    integer :: bound, k, start, finish

    left = 0.0_sp
    do bound = 1, n_bounds
      associate (field => fields(bounds(bound)%variable), t => fields(var_t), ps => fields(var_ps))
        if (.not. associated(field%values)) cycle
        do k = 1, size(field%values, 2)
          if (bounds(bound)%variable /= var_q) then
            call mark(bound, merge(k, 0, bounds(bound)%variable == var_t), first, last, field%values(first:last, k), &
                      left, found(bound))
          else if (bound == humidity_bound(a(k) + b(k)*reference_pressure)) then
            do start = first, last, block_size
              finish = min(start + block_size - 1, last)
              call high_humidity(finish - start + 1, a(k), b(k), ps%values(start:finish, 1), t%values(start:finish, k), &
                                 field%values(start:finish, k), bounds(bound)%highest, rh)
              if (rh(1) >= 0.0_sp) call mark(bound, k, start, finish, rh, left(start:finish), found(bound))
            end do
          end if
        end do
      end associate
    end do
  end subroutine check_bounds

  ! Above the cloud model nothing condenses, so a reference run has no bound there either.
  pure integer function humidity_bound(pressure)
    real(dp), intent(in) :: pressure

    humidity_bound = count(pressure > [cloud_top, middle])
  end function humidity_bound

  ! The relative humidity of the water that counts; or rh(1) = -1 if none can exceed the limit, which is quick to see.
  pure subroutine high_humidity(n, a, b, surface_pressure, temperature, humidity, limit, rh)
    integer, intent(in) :: n
    real(dp), intent(in) :: a, b
    real(sp), intent(in) :: surface_pressure(n), temperature(n), humidity(n), limit
    real(sp), intent(out) :: rh(n)
    real(sp) :: water(block_size), least_saturation
    integer :: i, suspects

    suspects = 0
    do i = 1, n
      water(i) = max(humidity(i) - harmless_humidity, 0.0_sp)
      ! In Pa: never above the saturation pressure, and within 40% of it from 200 to 340 K.
      least_saturation = (max(temperature(i) - 160.0_sp, 1.0_sp)*(1.0_sp/53.5_sp))**8
      suspects = suspects + merge(1, 0, water(i)*(real(a, sp) + real(b, sp)*surface_pressure(i)) > 0.622_sp*limit*least_saturation)
    end do
    rh(1) = -1.0_sp
    if (suspects > 0) call relative_humidity(transform_rh, n, a, b, surface_pressure, temperature, water, rh)
  end subroutine high_humidity

  pure subroutine mark(bound, level, first, last, values, left, found)
    integer, intent(in) :: bound, level, first, last
    real(sp), intent(in) :: values(first:last)
    real(sp), intent(inout) :: left(first:last)
    type(departure_type), intent(inout) :: found
    real(sp) :: lowest, highest
    integer :: i, outside

    lowest = bounds(bound)%lowest
    highest = bounds(bound)%highest
    outside = 0
    do i = first, last
      outside = outside + merge(1, 0, values(i) < lowest) + merge(1, 0, values(i) > highest)
    end do
    if (outside == 0) return
    do i = first, last
      if (.not. (values(i) < lowest .or. values(i) > highest)) cycle
      left(i) = real(bound, sp)
      if (found%column == 0) found = departure_type(i, level, max(min(values(i), huge(lowest)), -huge(lowest)))
    end do
  end subroutine mark

end module hybrid_bounds
