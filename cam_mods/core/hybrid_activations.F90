! Activation functions, applied to a block of columns at a time.
module hybrid_activations
  use, intrinsic :: iso_fortran_env, only: sp => real32
  implicit none
  private
  public :: activation_names, activate, block_size, lanes

  integer, parameter :: block_size = 272  ! the most columns that pass through the network together
  integer, parameter :: lanes = 16        ! loops of this fixed length vectorise even at -O2

  character(9), parameter :: activation_names(11) = [character(9) :: 'linear', 'relu', 'leakyrelu', 'sigmoid', &
                                                     'tanh', 'gaussian', 'step', 'elu', 'softplus', 'silu', 'gelu']

contains

  ! z <- f(z + bias) - centre for the first n columns, where n is a multiple of `lanes`.
  pure subroutine activate(activation, slope, width, bias, centre, n, z)
    integer, intent(in) :: activation, width, n
    real(sp), intent(in) :: slope  ! leakyrelu's slope or elu's alpha
    real(sp), intent(in) :: bias(width), centre(width)
    real(sp), intent(inout) :: z(block_size, width)
    integer :: j

    select case (activation_names(activation))
    case ('linear')
      call rectify(1.0_sp, width, bias, centre, n, z)
    case ('relu')
      call rectify(0.0_sp, width, bias, centre, n, z)
    case ('leakyrelu')
      call rectify(slope, width, bias, centre, n, z)
    case default
      do j = 1, width
        z(:n, j) = z(:n, j) + bias(j)
        call curve(activation_names(activation), slope, z(:n, j))
        z(:n, j) = z(:n, j) - centre(j)
      end do
    end select
  end subroutine activate

  ! Unlike max(slope*x, x), this holds for a slope above 1, and passes NaN on.
  pure subroutine rectify(slope, width, bias, centre, n, z)
    real(sp), value :: slope
    integer, intent(in) :: width, n
    real(sp), intent(in) :: bias(width), centre(width)
    real(sp), intent(inout) :: z(lanes, block_size/lanes, width)
    real(sp) :: x
    integer :: i, group, j

    do j = 1, width
      do group = 1, n/lanes
        do i = 1, lanes
          x = z(i, group, j) + bias(j)
          z(i, group, j) = x*merge(slope, 1.0_sp, x < 0.0_sp) - centre(j)
        end do
      end do
    end do
  end subroutine rectify

  pure subroutine curve(name, alpha, x)
    character(*), intent(in) :: name
    real(sp), intent(in) :: alpha
    real(sp), intent(inout) :: x(:)

    select case (name)
    case ('sigmoid')
      x = logistic(x)
    case ('tanh')
      x = tanh(x)
    case ('gaussian')
      x = exp(-x**2)
    case ('step')
      x = merge(1.0_sp, 0.0_sp, x > 0.0_sp)
    case ('elu')
      where (x < 0.0_sp) x = alpha*(exp(x) - 1.0_sp)
    case ('softplus')
      x = max(x, 0.0_sp) + log(1.0_sp + exp(-abs(x)))
    case ('silu')
      x = x*logistic(x)
    case ('gelu')
      x = 0.5_sp*x*erfc(-x*sqrt(0.5_sp))
    end select
  end subroutine curve

  ! 1/(1 + exp(-x)), in a form that cannot overflow.
  elemental real(sp) function logistic(x)
    real(sp), intent(in) :: x
    real(sp) :: decay

    decay = exp(-abs(x))
    logistic = merge(decay, 1.0_sp, x < 0.0_sp)/(1.0_sp + decay)
  end function logistic

end module hybrid_activations
