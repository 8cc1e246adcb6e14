! Longwave transfer without scattering over a black sea, with a source linear in optical depth, as in RRTMG.
!
! A layer of slant depth d and transmission t = exp(-d) emits through either face (Clough et al. 1992)
!
!     (1 - t) B + [(1 - t) - 2 ((1 - t)/d - t)] (B_face - B),
!
! where B is the black-body flux at the layer's temperature and B_face that at the face's.
module hybrid_longwave
  use, intrinsic :: iso_fortran_env, only: sp => real32
  use hybrid_activations, only: lanes
  use hybrid_constants, only: stefan_boltzmann
  use hybrid_exponentials, only: attenuate
  use hybrid_optics, only: spectral_point, air_rows, upper_share, vapour, warmth, warmth_of, water_rows
  implicit none
  private
  public :: describe_emission, add_longwave

  real(sp), parameter :: diffusivity = 1.66_sp

  ! Rows of `work`. Face k is the top of layer k, and the last face is the sea.
  integer, parameter, public :: longwave_rows = 7
  integer, parameter :: layer_emission = 1, face_emission = 2, face_warmth = 3, moistness = 4, transmitted = 5, absorbed = 6, &
                        lag = 7, upward_source = absorbed, downward = lag

contains

  ! What all spectral points share.
  pure subroutine describe_emission(layers, air, water, temperature, surface_temperature, work)
    integer, intent(in) :: layers
    real(sp), intent(in) :: air(lanes, layers, air_rows), water(lanes, layers, water_rows)
    real(sp), intent(in) :: temperature(lanes, layers), surface_temperature(lanes)
    real(sp), intent(inout) :: work(lanes, layers + 1, longwave_rows)
    real(sp) :: path(lanes)
    integer :: k

    path = 0.0_sp
    do k = 1, layers
      work(:, k, face_emission) = temperature(:, k) + air(:, k, upper_share)*(temperature(:, max(k - 1, 1)) - temperature(:, k))
      work(:, k, layer_emission) = real(stefan_boltzmann, sp)*(temperature(:, k)**2)**2
      path = path + water(:, k, vapour)
    end do
    work(:, layers + 1, face_emission) = surface_temperature
    call warmth_of(lanes*(layers + 1), work(:, :, face_emission), work(:, :, face_warmth))
    work(:, :, face_emission) = real(stefan_boltzmann, sp)*(work(:, :, face_emission)**2)**2
    work(:, 1, moistness) = path/(path + 40.0_sp) - 0.35_sp
  end subroutine describe_emission

  ! Adds one spectral point's net downward flux at the base of each layer.
  pure subroutine add_longwave(layers, point, water, depth, work, net)
    integer, intent(in) :: layers
    type(spectral_point), intent(in) :: point
    real(sp), intent(in) :: water(lanes, layers, water_rows)
    real(sp), intent(inout) :: depth(lanes, layers)  ! of absorption; spoilt
    real(sp), intent(inout) :: work(lanes, layers + 1, longwave_rows), net(lanes, layers)
    real(sp) :: slant(lanes), stream(lanes), top(lanes), bottom, from_middle, face_weight
    integer :: i, k

    slant = diffusivity*(1.0_sp + point%diffusivity*work(:, 1, moistness))
    do k = 1, layers
      depth(:, k) = slant*depth(:, k)
    end do
    call attenuate(lanes*layers, depth, work(:, :, transmitted), work(:, :, absorbed), work(:, :, lag))

    stream = 0.0_sp
    top = work(:, 1, face_emission)*share(work(:, 1, face_warmth))
    do k = 1, layers
      !GCC$ ivdep
      !GCC$ unroll 1
      do i = 1, lanes
        from_middle = 2.0_sp*work(i, k, lag)*work(i, k, layer_emission)*share(water(i, k, warmth))
        face_weight = work(i, k, absorbed) - 2.0_sp*work(i, k, lag)
        bottom = work(i, k + 1, face_emission)*share(work(i, k + 1, face_warmth))
        stream(i) = stream(i)*work(i, k, transmitted) + (from_middle + face_weight*bottom)
        work(i, k, downward) = stream(i)
        work(i, k, upward_source) = from_middle + face_weight*top(i)
        top(i) = bottom
      end do
    end do
    do k = layers, 1, -1
      !GCC$ unroll 1
      do i = 1, lanes
        net(i, k) = net(i, k) + (work(i, k, downward) - top(i))
        top(i) = top(i)*work(i, k, transmitted) + work(i, k, upward_source)
      end do
    end do

  contains

    ! Of black-body emission. The fit makes the points' shares add up to one.
    elemental real(sp) function share(w)
      real(sp), intent(in) :: w

      share = (point%planck(1) + w*(point%planck(2) + w*point%planck(3)))**2
    end function share

  end subroutine add_longwave

end module hybrid_longwave
