! Exponentials and logarithms of whole arrays, as loops that vectorise. The intrinsic ones do not.
module hybrid_exponentials
  use, intrinsic :: iso_fortran_env, only: sp => real32, int32
  implicit none
  private
  public :: exponentiate, take_logarithm, attenuate

contains

  ! x <- exp(x) to 3e-7 plus the rounding of x, held between 2^-125 and 2^127.
  pure subroutine exponentiate(n, x)
    integer, intent(in) :: n
    real(sp), intent(inout) :: x(n)
    real(sp), parameter :: rounder = 12582912.0_sp  ! a sum with this has the nearest integer in its last bits
    real(sp) :: power, rounded, f
    integer :: i

    do i = 1, n
      power = min(max(x(i)*1.44269504_sp, -125.0_sp), 127.0_sp)
      rounded = power + rounder
      f = power - (rounded - rounder)
      f = 1.0_sp + f*(0.693146978_sp + f*(0.240222421_sp + f*(5.55073374e-2_sp + f*(9.67151265e-3_sp + f*1.32647274e-3_sp))))
      x(i) = f*transfer(ishft(transfer(rounded, 0_int32) + 127_int32, 23), f)
    end do
  end subroutine exponentiate

  ! x <- ln(x) for x >= 0, by the series of 2 atanh((m - 1)/(m + 1)) for its mantissa m. Zero gives -88.
  pure subroutine take_logarithm(n, x)
    integer, intent(in) :: n
    real(sp), intent(inout) :: x(n)
    integer(int32), parameter :: root_half = transfer(sqrt(0.5_sp), 0_int32)
    integer(int32) :: bits, power
    real(sp) :: m, s
    integer :: i

    do i = 1, n
      bits = transfer(x(i), bits)
      power = shifta(bits - root_half, 23)
      m = transfer(bits - ishft(power, 23), m)
      s = (m - 1.0_sp)/(m + 1.0_sp)
      x(i) = real(power, sp)*0.693147181_sp + s*(2.0_sp + s*s*(2.0_sp/3.0_sp + s*s*(0.4_sp + s*s*(2.0_sp/7.0_sp))))
    end do
  end subroutine take_logarithm

  ! For depths d up to 1000: t = exp(-d), 1 - t and (1 - t)/d - t, each within 6e-4.
  ! All three come from the series of exp(d) to degree 8, so none suffers cancellation in thin layers.
  pure subroutine attenuate(n, depth, transmitted, absorbed, lag)
    integer, intent(in) :: n
    real(sp), intent(in) :: depth(n)
    real(sp), intent(out) :: transmitted(n), absorbed(n), lag(n)
    real(sp), parameter :: c(2:8) = 1.0_sp/[2.0_sp, 6.0_sp, 24.0_sp, 120.0_sp, 720.0_sp, 5040.0_sp, 40320.0_sp]
    real(sp) :: d, square, tail, growth, t
    integer :: i

    do i = 1, n
      d = min(depth(i), 1000.0_sp)
      square = d*d
      tail = (c(2) + d*c(3)) + square*((c(4) + d*c(5)) + square*((c(6) + d*c(7)) + square*c(8)))
      growth = d + square*tail
      t = 1.0_sp/(1.0_sp + growth)
      transmitted(i) = t
      absorbed(i) = growth*t
      lag(i) = d*tail*t
    end do
  end subroutine attenuate

end module hybrid_exponentials
