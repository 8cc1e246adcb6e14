#include <misc.h>
#include <params.h>
#ifdef CLOUDBRAIN
#error "hybridcam's source modifications replace CLOUDBRAIN; build without -DCLOUDBRAIN"
#endif
#ifndef CRM
#error "hybridcam's source modifications are for the superparameterized configuration, which defines CRM"
#endif

! Network physics for SPCAM3: gathers a rank's chunks into one batch, calls the core and records the result.
module hybrid_cam
  use, intrinsic :: iso_fortran_env, only: sp => real32, dp => real64
  use abortutils, only: endrun
  use ghg_surfvals, only: ch4vmr, co2vmr, f11vmr, f12vmr, n2ovmr
  use history, only: addfld, empty_htapes, fincl, outfld, phys_decomp
  use hybrid_bounds, only: bounds, check_bounds, departure_type, n_bounds
  use hybrid_constants, only: water_density
  use hybrid_coupler, only: tendencies_type, check_member, coupler_step, find_blowup, gives_fluxes
  use hybrid_features, only: column_field
  use hybrid_layout, only: variables, n_input_variables, part_energy, part_rain_deficit, var_co2vmr, var_coszrs, &
                           var_deficit, var_dq_prev, var_dt_prev, var_fsnt, var_lhflx, var_o3vmr, var_ps, var_q, var_shflx, &
                           var_solin, var_t, var_ts, var_v
  use hybrid_network, only: network_type, load_network, work_size
  use hybrid_text, only: decimal
  use phys_grid, only: get_ncols_p, get_rlat_all_p, get_rlon_all_p
  use physics_types, only: physics_state
  use pmgrid, only: iam, plev, plevp
  use ppgrid, only: begchunk, endchunk, pcols, pver
  use shr_kind_mod, only: r8 => shr_kind_r8
  use time_manager, only: get_curr_calday, get_nstep
  implicit none
  private
  public :: hybrid_init, gather_inputs, run_network, get_tendencies, stop_if_blown_up

  integer, parameter :: max_bundles = 128
  real(r8), parameter :: degrees = 45.0_r8/atan(1.0_r8)

  ! Whether a tape may hold a field that is not written here, such as U or TMQ. CAM computes those all together.
  logical, public, protected, save :: needs_state_diagnostics = .true.

  type(network_type), allocatable, save :: networks(:)
  real(sp), allocatable, save :: work(:)
  integer, allocatable, save :: offset(:)  ! of each chunk in the batch
  type(column_field), save :: inputs(n_input_variables)
  type(tendencies_type), save :: applied
  real(dp), save :: fixed(plev), following(plev)     ! a level's pressure is fixed + following*PS
  logical, save :: is_recorded(n_bounds) = .false.   ! a departure from that bound, since this process started

contains

  ! Loads the bundles that &hybridcam in ./atm_in names, and registers the history fields that SPCAM3 lacks.
  subroutine hybrid_init()
#include <comhyb.h>
    character(1024), allocatable :: nn_bundles(:)
    character(:), allocatable :: error
    character(256) :: reason
    integer :: unit, status, i, n
    namelist /hybridcam/ nn_bundles

    allocate (nn_bundles(max_bundles))
    nn_bundles(:) = ''
    open (newunit=unit, file='atm_in', status='old', action='read', iostat=status, iomsg=reason)
    if (status == 0) read (unit, nml=hybridcam, iostat=status, iomsg=reason)
    if (status /= 0) call endrun('hybridcam: cannot read the group &hybridcam of atm_in: '//trim(reason))
    close (unit)
    if (nn_bundles(1) == '') call endrun('hybridcam: nn_bundles in atm_in names no bundle')

    allocate (networks(count(nn_bundles /= '')))
    do i = 1, size(networks)
      call load_network(trim(nn_bundles(i)), networks(i), error)
      if (.not. allocated(error)) call check_member(networks(:i), trim(nn_bundles(i)), ps0, hyai, hybi, error)
      if (allocated(error)) call endrun('hybridcam: '//error)
    end do

    fixed = 0.5_dp*ps0*(hyai(:plev) + hyai(2:))
    following = 0.5_dp*(hybi(:plev) + hybi(2:))
    allocate (work(work_size(networks)), offset(begchunk:endchunk))
    n = 0
    do i = begchunk, endchunk
      offset(i) = n
      n = n + get_ncols_p(i)
    end do
    do i = 1, n_input_variables
      allocate (inputs(i)%values(n, merge(pver, 1, variables(i)%is_profile)))
    end do
    allocate (applied%heating(n, pver), applied%moistening(n, pver), applied%water_added(n), applied%precipitation(n), &
              applied%out_of_range(n), applied%limited(n), applied%known_heating(n, pver), applied%fluxes(n, 4), &
              applied%snow(n), applied%deficit(n), source=0.0_sp)

    call addfld('NNQADD  ', 'kg/m2/s ', 1, 'A', 'Water added to keep humidity positive', phys_decomp)
    call addfld('NNQLIM  ', '1       ', 1, 'A', 'Share of levels on which the water limit acted', phys_decomp)
    call addfld('NNOOR   ', '1       ', 1, 'A', 'Share of network inputs outside the training range', phys_decomp)
    call addfld('NNQDEF  ', 'kg/m2   ', 1, 'A', 'Water that later rain has to repay', phys_decomp)
    call addfld('NNBOUND ', '1       ', 1, 'X', 'Number of a physical bound that the column has left', phys_decomp)
    needs_state_diagnostics = .not. (empty_htapes .and. all(fincl == '' .or. is_network_field(fincl)))
  end subroutine hybrid_init

  elemental logical function is_network_field(request)
    character(*), intent(in) :: request  ! NAME or NAME:FLAG

    is_network_field = request(:2) == 'NN' .or. &
                       any(request(:index(request//':', ':') - 1) == ['SOLIN ', 'COSZRS', 'O3VMR ', 'PRECT ', 'PRECSC', &
                                                                     'FSNT  ', 'FSNS  ', 'FLNT  ', 'FLNS  '])
  end function is_network_field

  ! Puts one chunk into the batch, and into the history.
  subroutine gather_inputs(state, dt, sensible_flux, latent_flux, sea_temperature, last_heating, last_moistening, deficit)
    type(physics_state), intent(in) :: state
    real(r8), intent(in) :: dt                                                     ! s
    real(r8), intent(in) :: sensible_flux(pcols), latent_flux(pcols)               ! of the last step, W/m2
    real(r8), intent(in) :: last_heating(pcols, pver), last_moistening(pcols, pver)  ! K/s, kg/kg/s
    real(r8), intent(in) :: sea_temperature(pcols), deficit(pcols)                 ! K, kg/m2
    real(r8) :: ozone(pcols, pver), cos_zenith(pcols), solin(pcols), last_solin(pcols), gases(5)
    integer :: i
    external :: radozn

    if (networks(1)%layout%solin_lagged .and. get_nstep() > 0) then
      call sunlight(state, get_curr_calday(offset=-nint(dt)), cos_zenith, last_solin)
      call sunlight(state, get_curr_calday(), cos_zenith, solin)
      solin = 0.5_r8*(last_solin + solin)
    else
      call sunlight(state, get_curr_calday(), cos_zenith, solin)
    end if
    call radozn(state%lchnk, 1, state%ncol, state%pmid, ozone)

    call put(var_t, 'NNTBSP  ', state%t)
    call put(var_q, 'NNQBSP  ', state%q)
    call put(var_v, 'NNVBSP  ', state%v)
    call put(var_o3vmr, 'O3VMR   ', ozone)
    call put(var_dt_prev, '', last_heating)
    call put(var_dq_prev, '', last_moistening)
    call put(var_ps, 'NNPSBSP ', state%ps)
    call put(var_solin, 'SOLIN   ', solin)
    call put(var_shflx, 'NNSHFBSP', sensible_flux)
    call put(var_lhflx, 'NNLHFBSP', latent_flux)
    call put(var_coszrs, 'COSZRS  ', cos_zenith)
    call put(var_ts, '', sea_temperature)
    call put(var_deficit, '', deficit)
    gases = [co2vmr, ch4vmr, n2ovmr, f11vmr, f12vmr]
    do i = 1, size(gases)
      call put(var_co2vmr + i - 1, '', spread(gases(i), 1, pcols))
    end do
    call watch_bounds(state%lchnk, state%ncol)

  contains

    subroutine put(variable, history_name, values)
      integer, intent(in) :: variable
      character(*), intent(in) :: history_name
      real(r8), intent(in) :: values(pcols, *)

      associate (batch => inputs(variable)%values, first => offset(state%lchnk))
        batch(first + 1:first + state%ncol, :) = real(values(:state%ncol, :size(batch, 2)), sp)
      end associate
      if (history_name /= '') call outfld(history_name, values, pcols, state%lchnk)
    end subroutine put

  end subroutine gather_inputs

  ! Checks one chunk of the batch. The first departure from each bound gets a line in bounds.RANK.jsonl, which step 0
  ! empties and a restart continues.
  subroutine watch_bounds(chunk, n)
    integer, intent(in) :: chunk, n
    type(departure_type) :: found(n_bounds)
    real(sp) :: left(pcols)
    real(r8) :: latitude(pcols), longitude(pcols)
    integer :: bound, column, unit

    left = 0.0_sp
    if (get_nstep() > 0) then
      call check_bounds(fixed, following, inputs, offset(chunk) + 1, offset(chunk) + n, left, found)
    else if (chunk == begchunk) then
      open (newunit=unit, file='bounds.'//decimal(iam)//'.jsonl', status='replace', action='write')
      close (unit)
    end if
    call outfld('NNBOUND ', real(left, r8), pcols, chunk)
    do bound = 1, n_bounds
      if (found(bound)%column == 0 .or. is_recorded(bound)) cycle
      is_recorded(bound) = .true.
      column = found(bound)%column - offset(chunk)
      call get_rlat_all_p(chunk, n, latitude)
      call get_rlon_all_p(chunk, n, longitude)
      open (newunit=unit, file='bounds.'//decimal(iam)//'.jsonl', position='append', action='write')
      write (unit, '(3a, i0, 2(a, f8.2), a, i0, a, es16.8e3, a)') '{"bound": "', trim(bounds(bound)%statement), &
        '", "step": ', get_nstep(), ', "lat": ', degrees*latitude(column), ', "lon": ', degrees*longitude(column), &
        ', "level": ', found(bound)%level, ', "value": ', found(bound)%value, '}'
      close (unit)
    end do
  end subroutine watch_bounds

  subroutine sunlight(state, calendar_day, cos_zenith, solin)
    use shr_orb_mod, only: shr_orb_decl
#include <comsol.h>
    type(physics_state), intent(in) :: state
    real(r8), intent(in) :: calendar_day
    real(r8), intent(out) :: cos_zenith(pcols), solin(pcols)  ! 1, W/m2
    real(r8), parameter :: cgs_to_si = 1.0e-3_r8              ! CAM keeps the solar constant in erg/cm2/s
    real(r8) :: latitude(pcols), longitude(pcols), declination, distance_factor
    external :: zenith

    call get_rlat_all_p(state%lchnk, state%ncol, latitude)
    call get_rlon_all_p(state%lchnk, state%ncol, longitude)
    cos_zenith = 0.0_r8
    call zenith(calendar_day, latitude, longitude, cos_zenith, state%ncol)
    call shr_orb_decl(calendar_day, eccen, mvelpp, lambm0, obliqr, declination, distance_factor)
    solin = cgs_to_si*scon*distance_factor*max(cos_zenith, 0.0_r8)
  end subroutine sunlight

  ! Step 0 only produces the first surface fluxes, as it does with the cloud model. Step 1 has no previous tendencies,
  ! so the core takes their training means.
  subroutine run_network(dt)
    real(r8), intent(in) :: dt
    type(column_field) :: given(n_input_variables)
    character(:), allocatable :: error

    if (get_nstep() == 0) return
    given = inputs
    if (get_nstep() == 1) nullify (given(var_dt_prev)%values, given(var_dq_prev)%values)
    call coupler_step(networks, given, real(dt, sp), applied, work, error)
    if (allocated(error)) call endrun('hybridcam: '//error)
  end subroutine run_network

  ! Takes one chunk's tendencies out of the batch, and puts them and the diagnostics into the history.
  subroutine get_tendencies(chunk, heating, moistening, deficit)
    integer, intent(in) :: chunk
    real(r8), intent(out) :: heating(pcols, pver), moistening(pcols, pver)  ! K/s, kg/kg/s
    real(r8), intent(out) :: deficit(pcols)                                 ! kg/m2
    integer :: n, first, last, i

    n = get_ncols_p(chunk)
    first = offset(chunk) + 1
    last = offset(chunk) + n
    heating = 0.0_r8
    moistening = 0.0_r8
    heating(:n, :) = real(applied%heating(first:last, :), r8)
    moistening(:n, :) = real(applied%moistening(first:last, :), r8)
    deficit = 0.0_r8
    deficit(:n) = real(applied%deficit(first:last), r8)
    call outfld('NNDT    ', heating, pcols, chunk)
    call outfld('NNDQ    ', moistening, pcols, chunk)
    call record('PRECT   ', applied%precipitation, 1.0_r8/water_density)
    call record('NNQADD  ', applied%water_added, 1.0_r8)
    call record('NNQLIM  ', applied%limited, 1.0_r8)
    call record('NNOOR   ', applied%out_of_range, 1.0_r8)
    if (networks(1)%layout%has(part_rain_deficit)) call record('NNQDEF  ', applied%deficit, 1.0_r8)
    if (networks(1)%layout%has(part_energy)) call record('PRECSC  ', applied%snow, 1.0_r8/water_density)
    do i = 1, merge(size(applied%fluxes, 2), 0, gives_fluxes(networks))
      call record(variables(var_fsnt + i - 1)%name, applied%fluxes(:, i), 1.0_r8)
    end do

  contains

    subroutine record(history_name, batch, factor)
      character(*), intent(in) :: history_name
      real(sp), intent(in) :: batch(:)
      real(r8), intent(in) :: factor
      real(r8) :: values(pcols)

      values = 0.0_r8
      values(:n) = factor*real(batch(first:last), r8)
      call outfld(history_name, values, pcols, chunk)
    end subroutine record

  end subroutine get_tendencies

  ! Ends the run if a field has blown up, leaving the record in blowup.RANK.nml.
  subroutine stop_if_blown_up(state, name, n_levels, field)
    type(physics_state), intent(in) :: state
    integer, intent(in) :: n_levels
    character(*), intent(in) :: name
    real(r8), intent(in) :: field(pcols, n_levels)
    real(sp) :: single(state%ncol, n_levels)
    real(r8) :: latitude(pcols), longitude(pcols)
    integer :: column, level, unit

    single = real(field(:state%ncol, :), sp)
    call find_blowup(name, single, column, level)
    if (column == 0) return

    call get_rlat_all_p(state%lchnk, state%ncol, latitude)
    call get_rlon_all_p(state%lchnk, state%ncol, longitude)
    open (newunit=unit, file='blowup.'//decimal(iam)//'.nml', status='replace', action='write')
    write (unit, '(a, i0, 2(a, f9.4), a, i0, 3a, es16.8e3, a)') '&blowup step = ', get_nstep(), &
      ', lat = ', degrees*latitude(column), ', lon = ', degrees*longitude(column), &
      ', level = ', merge(level, 0, n_levels > 1), ", variable = '", name, "', value = ", field(column, level), ' /'
    close (unit)
    call endrun('hybridcam: '//name//' blew up at step '//decimal(get_nstep())//'; see blowup.'//decimal(iam)//'.nml')
  end subroutine stop_if_blown_up

end module hybrid_cam
