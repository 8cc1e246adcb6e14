! A network's input vector from the state of the host's columns. Training and both hosts use this one implementation.
module hybrid_features
  use, intrinsic :: iso_fortran_env, only: sp => real32, dp => real64
  use hybrid_activations, only: block_size
  use hybrid_layout, only: layout_type, transform_rh, var_ps, var_t
  implicit none
  private
  public :: column_field, compute_features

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
    integer :: i, k, j, n

    n = last - first + 1
    j = 0
    do i = 1, size(layout%inputs)
      associate (input => layout%inputs(i), field => fields(layout%inputs(i)%variable))
        do k = input%first, input%last
          j = j + 1
          if (.not. associated(field%values)) cycle
          select case (input%transform)
          case (transform_rh)
            call relative_humidity(n, 0.5_dp*layout%p0*sum(layout%hyai(k:k + 1)), 0.5_dp*sum(layout%hybi(k:k + 1)), &
                                   fields(var_ps)%values(first:last, 1), fields(var_t)%values(first:last, k), &
                                   field%values(first:last, k), features(:, j))
          case default
            features(:n, j) = field%values(first:last, k)
          end select
        end do
      end associate
    end do
  end subroutine compute_features

  ! RH = (Rv/Rd) p q / e_sat(T), a fraction that is not clipped.
  pure subroutine relative_humidity(n, a, b, surface_pressure, temperature, humidity, rh)
    integer, intent(in) :: n
    real(dp), intent(in) :: a, b  ! the level's pressure is a + b*surface_pressure
    real(sp), intent(in) :: surface_pressure(n), temperature(n), humidity(n)  ! Pa, K, kg/kg
    real(sp), intent(out) :: rh(n)
    integer :: i

    do i = 1, n
      rh(i) = real((461.0_dp/287.0_dp)*(a + b*real(surface_pressure(i), dp))*real(humidity(i), dp) &
                   /saturation_pressure(real(temperature(i), dp)), sp)
    end do
  end subroutine relative_humidity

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
