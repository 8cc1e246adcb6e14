! The part of the physics that is computed, not learned. Preprocessing takes it from a network's targets, and a coupled
! step adds it to the network's outputs.
module hybrid_known
  use, intrinsic :: iso_fortran_env, only: sp => real32
  use hybrid_activations, only: lanes
  use hybrid_features, only: column_field
  use hybrid_layout, only: layout_type, var_co2vmr, var_coszrs, var_o3vmr, var_ps, var_q, var_solin, var_t, var_ts
  use hybrid_radiation, only: radiate, radiation_work_size
  implicit none
  private
  public :: clear_sky, clear_sky_work_size

  ! Rows of the work array, each (lane, level), before those of `radiate`.
  integer, parameter :: interfaces = 1, temperature = 2, humidity = 3, ozone = 4, longwave = 5, shortwave = 6, own_rows = 6

contains

  pure integer function clear_sky_work_size(layout)
    type(layout_type), intent(in) :: layout

    clear_sky_work_size = lanes*size(layout%hyai)*own_rows + radiation_work_size(size(layout%hyai) - 1, 1, 1)
  end function clear_sky_work_size

  ! Radiation without cloud, for columns first to last.
  pure subroutine clear_sky(layout, fields, first, last, heating, fluxes, work)
    type(layout_type), intent(in) :: layout
    type(column_field), intent(in) :: fields(:)
    integer, intent(in) :: first, last
    real(sp), contiguous, intent(inout) :: heating(:, :)  ! (column, level), K/s
    real(sp), contiguous, intent(inout) :: fluxes(:, :)   ! (column, FSNT FSNS FLNT FLNS), W/m2
    real(sp), intent(inout) :: work(lanes, size(layout%hyai), *)
    real(sp) :: surface_pressure(lanes), boundary(lanes, 3), gases(lanes, 5), block_fluxes(lanes, 4)
    integer :: levels, start, n, k

    levels = size(layout%hyai) - 1
    do start = first, last, lanes
      n = min(lanes, last - start + 1)
      call take(var_ps, 1, surface_pressure)
      call take(var_t, levels, work(1, 1, temperature))
      call take(var_q, levels, work(1, 1, humidity))
      call take(var_o3vmr, levels, work(1, 1, ozone))
      call take(var_ts, 1, boundary(1, 1))
      call take(var_solin, 1, boundary(1, 2))
      call take(var_coszrs, 1, boundary(1, 3))
      do k = 1, size(gases, 2)
        call take(var_co2vmr + k - 1, 1, gases(1, k))
      end do
      do k = 1, levels + 1
        work(:, k, interfaces) = real(layout%p0*layout%hyai(k), sp) + real(layout%hybi(k), sp)*surface_pressure
      end do
      call radiate(levels, 1, layout%longwave, layout%shortwave, work(1, 1, interfaces), work(1, 1, ozone), gases, boundary, &
                   work(1, 1, temperature), work(1, 1, humidity), work(1, 1, longwave), work(1, 1, shortwave), block_fluxes, &
                   work(1, 1, own_rows + 1))
      heating(start:start + n - 1, :) = work(:n, :levels, longwave) + work(:n, :levels, shortwave)
      fluxes(start:start + n - 1, :) = block_fluxes(:n, :)
    end do

  contains

    ! Spare lanes repeat the last column.
    pure subroutine take(variable, rows, block)
      integer, intent(in) :: variable, rows
      real(sp), intent(out) :: block(lanes, rows)
      integer :: row

      do row = 1, rows
        if (n == lanes) then
          block(:, row) = fields(variable)%values(start:start + lanes - 1, row)
        else
          block(:n, row) = fields(variable)%values(start:last, row)
          block(n + 1:, row) = block(n, row)
        end if
      end do
    end subroutine take

  end subroutine clear_sky

end module hybrid_known
