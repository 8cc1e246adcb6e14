! Shortwave transfer by the delta-scaled two-stream equations, with layers joined by the adding method.
!
! The closure is RRTMG's (the practical improved flux method of Zdunkowski et al. 1980). In a layer with absorption depth
! a, scattering depth s and asymmetry g, and with x running from 0 at its top to 1 at its base, the diffuse fluxes obey
!
!     d(up)/dx   = (2a + b) up - b down - (s/2mu - 3sg/4) beam,       b = 3s (1 - g)/4,
!     d(down)/dx = b up - (2a + b) down + (s/2mu + 3sg/4) beam,       beam = exp(-x (a + s)/mu).
module hybrid_shortwave
  use, intrinsic :: iso_fortran_env, only: sp => real32
  use hybrid_activations, only: lanes
  use hybrid_exponentials, only: attenuate, exponentiate, take_logarithm
  use hybrid_optics, only: spectral_point, add_cloud_depth, air_rows, mass, water_rows
  implicit none
  private
  public :: sun_type, describe_sun, add_shortwave

  real(sp), parameter :: diffuse_albedo = 0.06_sp
  real(sp), parameter :: lowest_sun = 1.0e-3_sp  ! cosine of the zenith angle

  type :: sun_type
    real(sp) :: insolation(lanes), secant(lanes), sea_albedo(lanes)
  end type sun_type

  ! Rows of `work`. A row is used again once its first content is spent. `forward` is 3sg/4.
  integer, parameter, public :: shortwave_rows = 8
  integer, parameter :: scattering = 1, forward = 2, rate = 3, slant = 4, decay = 5, decayed = 6, beam_left = 7, spare = 8, &
                        reflected = decay, transmitted = decayed, beam_reflected = rate, beam_scattered = slant, &
                        bounces = scattering, albedo = forward, beam_albedo = spare

contains

  ! The sea's albedo for the beam is CAM3's (Briegleb et al. 1986).
  pure type(sun_type) function describe_sun(insolation, cos_zenith) result(sun)
    real(sp), intent(in) :: insolation(lanes), cos_zenith(lanes)
    real(sp) :: mu(lanes), power(lanes)

    mu = min(max(cos_zenith, lowest_sun), 1.0_sp)
    power = mu
    call take_logarithm(lanes, power)
    power = 1.7_sp*power
    call exponentiate(lanes, power)
    sun = sun_type(max(insolation, 0.0_sp), 1.0_sp/mu, &
                   0.026_sp/(power + 0.065_sp) + 0.15_sp*(mu - 0.1_sp)*(mu - 0.5_sp)*(mu - 1.0_sp))
  end function describe_sun

  ! Adds one spectral point's net downward flux at the base of each layer.
  pure subroutine add_shortwave(layers, point, sun, air, water, is_cloudy, absorption, work, net)
    integer, intent(in) :: layers
    type(spectral_point), intent(in) :: point
    type(sun_type), intent(in) :: sun
    real(sp), intent(in) :: air(lanes, layers, air_rows), water(lanes, layers, water_rows), absorption(lanes, layers)
    logical, intent(in) :: is_cloudy
    real(sp), intent(inout) :: work(lanes, layers, shortwave_rows), net(lanes, layers)

    work(:, :, scattering) = point%rayleigh*air(:, :, mass)
    work(:, :, forward) = 0.0_sp
    if (is_cloudy) then
      call add_cloud_depth(lanes*layers, point%cloud_scattering, water, work(:, :, scattering))
      call add_cloud_depth(lanes*layers, 0.75_sp*point%cloud_scattering*point%cloud_asymmetry, water, work(:, :, forward))
    end if
    call solve_layers(layers, sun%secant, absorption, work)
    call join_layers(layers, point%sunlight*sun%insolation, sun%sea_albedo, work, net)
  end subroutine add_shortwave

  ! Each layer's reflection and transmission of diffuse light, and the shares of the beam that leave it as diffuse light
  ! upward and downward, and unscattered. The particular solution is (up, down) times the beam; the diffuse response then
  ! removes what that solution lets in through the faces.
  pure subroutine solve_layers(layers, secant, absorption, work)
    integer, intent(in) :: layers
    real(sp), intent(in) :: secant(lanes), absorption(lanes, layers)
    real(sp), intent(inout) :: work(lanes, layers, shortwave_rows)
    real(sp) :: backward, loss, square, path, spread, scale, source_up, source_down, up, down, r, t
    integer :: i, k

    do k = 1, layers
      !GCC$ ivdep
      !GCC$ unroll 1
      do i = 1, lanes
        square = 4.0_sp*absorption(i, k)*(absorption(i, k) + (0.75_sp*work(i, k, scattering) - work(i, k, forward)))
        work(i, k, rate) = sqrt(square + 1.0e-16_sp)
        ! The solution has a removable pole where the beam and the diffuse light decay alike: step off it.
        path = (absorption(i, k) + work(i, k, scattering))*secant(i) + 1.0e-8_sp
        work(i, k, slant) = path*merge(1.0005_sp, 1.0_sp, abs(square - path*path) < 4.0e-4_sp*path*path)
      end do
    end do
    call attenuate(lanes*layers, work(:, :, slant), work(:, :, beam_left), work(:, :, decayed), work(:, :, spare))
    call attenuate(lanes*layers, work(:, :, rate), work(:, :, decay), work(:, :, decayed), work(:, :, spare))
    do k = 1, layers
      !GCC$ ivdep
      !GCC$ unroll 1
      do i = 1, lanes
        backward = 0.75_sp*work(i, k, scattering) - work(i, k, forward)
        loss = 2.0_sp*absorption(i, k) + backward
        spread = work(i, k, decayed)*(1.0_sp + work(i, k, decay))
        scale = 1.0_sp/(work(i, k, rate)*(1.0_sp + work(i, k, decay)**2) + loss*spread)
        r = backward*spread*scale
        t = 2.0_sp*work(i, k, rate)*work(i, k, decay)*scale

        path = work(i, k, slant)
        source_up = 0.5_sp*secant(i)*work(i, k, scattering) - work(i, k, forward)
        source_down = 0.5_sp*secant(i)*work(i, k, scattering) + work(i, k, forward)
        scale = 1.0_sp/(4.0_sp*absorption(i, k)*(absorption(i, k) + backward) - path*path)
        up = ((loss - path)*source_up + backward*source_down)*scale
        down = ((loss + path)*source_down + backward*source_up)*scale
        work(i, k, reflected) = r
        work(i, k, transmitted) = t
        work(i, k, beam_reflected) = up - r*down - t*up*work(i, k, beam_left)
        work(i, k, beam_scattered) = down*(work(i, k, beam_left) - t) - r*up*work(i, k, beam_left)
      end do
    end do
  end subroutine solve_layers

  pure subroutine join_layers(layers, sunlight, sea_albedo, work, net)
    integer, intent(in) :: layers
    real(sp), intent(in) :: sunlight(lanes), sea_albedo(lanes)
    real(sp), intent(inout) :: work(lanes, layers, shortwave_rows), net(lanes, layers)
    real(sp) :: diffuse(lanes), beam(lanes), returning, made
    integer :: i, k

    ! Upward: the albedo of all that lies below each layer, for diffuse light and for the beam.
    diffuse = diffuse_albedo
    beam = sea_albedo
    do k = layers, 1, -1
      !GCC$ ivdep
      !GCC$ unroll 1
      do i = 1, lanes
        work(i, k, bounces) = 1.0_sp/(1.0_sp - work(i, k, reflected)*diffuse(i))
        work(i, k, albedo) = diffuse(i)
        work(i, k, beam_albedo) = beam(i)
        returning = work(i, k, beam_left)*beam(i) + work(i, k, beam_scattered)*diffuse(i)
        beam(i) = work(i, k, beam_reflected) + work(i, k, transmitted)*returning*work(i, k, bounces)
        diffuse(i) = work(i, k, reflected) + work(i, k, transmitted)**2*diffuse(i)*work(i, k, bounces)
      end do
    end do
    ! Downward: the beam, kept clear of slow subnormal numbers, and the diffuse light under each layer.
    diffuse = 0.0_sp
    beam = 1.0_sp
    do k = 1, layers
      !GCC$ ivdep
      !GCC$ unroll 1
      do i = 1, lanes
        made = work(i, k, beam_scattered) + work(i, k, reflected)*work(i, k, beam_left)*work(i, k, beam_albedo)
        diffuse(i) = (work(i, k, transmitted)*diffuse(i) + beam(i)*made)*work(i, k, bounces)
        beam(i) = max(beam(i)*work(i, k, beam_left), 1.0e-12_sp)
        net(i, k) = net(i, k) + sunlight(i)*(beam(i)*(1.0_sp - work(i, k, beam_albedo)) + diffuse(i)*(1.0_sp - work(i, k, albedo)))
      end do
    end do
  end subroutine join_layers

end module hybrid_shortwave
