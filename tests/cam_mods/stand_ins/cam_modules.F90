! Stand-ins for the parts of CAM that the source modifications use: the same names and arguments, and toy contents.
! Like CAM, they are compiled with eight-byte default reals.
module shr_kind_mod
  integer, parameter :: shr_kind_r8 = selected_real_kind(12)
end module

module ppgrid
  integer, parameter :: pcols = 8, pver = 30
  integer :: begchunk, endchunk
end module

module pmgrid
  integer, parameter :: plev = 30, plevp = 31
  integer :: iam = 0
end module

module physconst
  real :: cpair = 1004.64, gravit = 9.80616
end module

module ghg_surfvals
  real :: co2vmr = 355e-6, ch4vmr = 1.714e-6, n2ovmr = 0.311e-6, f11vmr = 0.28e-9, f12vmr = 0.503e-9
end module

module constituents
  integer, parameter :: ppcnst = 3
  real :: qmin(ppcnst) = [1e-12, 0.0, 0.0]
end module

module abortutils
contains
  subroutine endrun(message)
    character(*), intent(in) :: message
    print '(2a)', 'ENDRUN:', message
    stop 1
  end subroutine
end module

module time_manager
  integer :: step = 0, first_restart_step = -1
contains
  integer function get_nstep()
    get_nstep = step
  end function
  logical function is_first_restart_step()
    is_first_restart_step = step == first_restart_step
  end function
  real function get_curr_calday(offset)
    integer, intent(in), optional :: offset
    get_curr_calday = 10 + step/48.0
    if (present(offset)) get_curr_calday = get_curr_calday + offset/86400.0
  end function
end module

! Chunk c holds 8, 7 or 6 columns at latitude c degrees, with column i at longitude 40 i.
module phys_grid
  real, parameter :: radians = atan(1.0)/45
contains
  integer function get_ncols_p(chunk)
    integer, intent(in) :: chunk
    get_ncols_p = 8 - mod(chunk, 3)
  end function
  subroutine get_rlat_all_p(chunk, n, latitude)
    integer, intent(in) :: chunk, n
    real, intent(out) :: latitude(n)
    latitude = chunk*radians
  end subroutine
  subroutine get_rlon_all_p(chunk, n, longitude)
    integer, intent(in) :: chunk, n
    real, intent(out) :: longitude(n)
    integer :: i
    longitude = [(40*i*radians, i=1, n)]
  end subroutine
end module

module shr_orb_mod
contains
  subroutine shr_orb_decl(calday, eccen, mvelpp, lambm0, obliqr, delta, eccf)
    real, intent(in) :: calday, eccen, mvelpp, lambm0, obliqr
    real, intent(out) :: delta, eccf
    delta = 0
    eccf = 1.03
  end subroutine
end module

! Each column of each field goes to history.txt as: step, name, chunk, column, values.
module history
  use phys_grid, only: get_ncols_p
  use time_manager, only: step
  integer, parameter :: phys_decomp = 1, history_unit = 20
  integer :: nhtfrq(1) = 4, mfilt(1) = 1, nfils(1) = 1
  logical :: hstwr(1) = .false., empty_htapes = .true.
  character(10) :: fincl(4, 1) = ''
  character(*), parameter :: profiles = ' NNTBSP NNQBSP NNVBSP O3VMR NNDT NNDQ NNTASP NNQASP '
  character(200) :: scalars = ' NNPSBSP SOLIN COSZRS NNSHFBSP NNLHFBSP PRECT FLX_NET TBOT PS PRECSC FSNT FSNS FLNT FLNS'
contains
  subroutine addfld(name, units, levels, average, long_name, decomposition)
    character(*), intent(in) :: name, units, average, long_name
    integer, intent(in) :: levels, decomposition
    if (index(profiles//scalars, ' '//trim(name)//' ') > 0) error stop 'a field was registered twice'
    scalars = trim(scalars)//' '//name
  end subroutine
  subroutine outfld(name, field, stride, chunk)
    character(*), intent(in) :: name
    integer, intent(in) :: stride, chunk
    real, intent(in) :: field(stride, *)
    integer :: i
    if (index(profiles//scalars, ' '//trim(name)//' ') == 0) error stop 'an unknown field was written'
    do i = 1, get_ncols_p(chunk)
      write (history_unit, '(i0, 1x, a, 2i4, *(es25.16e3))') step, name, chunk, i, &
        field(i, :merge(30, 1, index(profiles, ' '//trim(name)//' ') > 0))
    end do
  end subroutine
end module

module phys_buffer
  integer, parameter :: pbuf_size_max = 2
  type pbuf_fld
    real, pointer :: fld_ptr(:, :, :, :, :)
  end type
contains
  integer function pbuf_get_fld_idx(name)
    character(*), intent(in) :: name
    pbuf_get_fld_idx = findloc(['TINI', 'QINI'] == name, .true., dim=1)
  end function
end module

module comsrf
  use ppgrid, only: pcols
  type srfflx_state
    real, dimension(pcols) :: shf, lhf, ts
  end type
  type surface_state
    real, dimension(pcols) :: tbot, precc, precl, precsc, precsl, flwds, srfrad, sols, soll, solsd, solld
  end type
  type(srfflx_state), allocatable :: srfflx_state2d(:)
  type(surface_state), allocatable :: surface_state2d(:)
  real, allocatable, dimension(:, :) :: fsnt, flnt
end module

module physics_types
  use constituents, only: ppcnst
  use physconst, only: cpair
  use ppgrid, only: pcols, pver
  type physics_state
    integer :: lchnk, ncol
    real :: ps(pcols), pint(pcols, pver + 1), q(pcols, pver, ppcnst)
    real, dimension(pcols, pver) :: t, u, v, pmid, pdel, rpdel, exner, zm
  end type
  type physics_tend
    real :: dtdt(pcols, pver), dudt(pcols, pver), dvdt(pcols, pver), flx_net(pcols)
  end type
  type physics_ptend
    character(24) :: name
    logical :: ls, lq(ppcnst)
    real :: s(pcols, pver), q(pcols, pver, ppcnst)
  end type
contains
  subroutine physics_ptend_init(ptend)
    type(physics_ptend), intent(inout) :: ptend
    ptend = physics_ptend('none', .false., .false., 0, 0)
  end subroutine
  subroutine physics_update(state, tend, ptend, dt)
    type(physics_state), intent(inout) :: state
    type(physics_tend), intent(inout) :: tend
    type(physics_ptend), intent(inout) :: ptend
    real, intent(in) :: dt
    if (ptend%ls) state%t = state%t + dt*ptend%s/cpair
    if (ptend%ls) tend%dtdt = tend%dtdt + ptend%s/cpair
    if (ptend%lq(1)) state%q(:, :, 1) = state%q(:, :, 1) + dt*ptend%q(:, :, 1)
    call physics_ptend_init(ptend)
  end subroutine
end module

module check_energy
  use physics_types
contains
  subroutine check_energy_chng(state, tend, name, nstep, dt, vapour, condensate, ice, sensible)
    type(physics_state), intent(inout) :: state
    type(physics_tend), intent(inout) :: tend
    character(*), intent(in) :: name
    integer, intent(in) :: nstep
    real, intent(in) :: dt, vapour(pcols), condensate(pcols), ice(pcols), sensible(pcols)
  end subroutine
end module

module diagnostics
  use history, only: outfld
  use physics_types
contains
  subroutine diag_dynvar(chunk, n, state)
    integer, intent(in) :: chunk, n
    type(physics_state), intent(inout) :: state
    call outfld('PS', state%ps, pcols, chunk)
  end subroutine
end module

subroutine zenith(calday, latitude, longitude, coszrs, n)
  integer, intent(in) :: n
  real, intent(in) :: calday, latitude(n), longitude(n)
  real, intent(out) :: coszrs(n)
  coszrs = -cos(latitude)*cos(8*atan(1.0)*calday + longitude)
end subroutine

subroutine radozn(chunk, first, last, pmid, ozone)
  integer, intent(in) :: chunk, first, last
  real, intent(in) :: pmid(8, 30)
  real, intent(out) :: ozone(8, 30)
  ozone(first:last, :) = 1e-6 - 1e-11*pmid(first:last, :)
end subroutine

subroutine qneg3(name, chunk, n, stride, levels, tracers, qmin, q)
  character(*), intent(in) :: name
  integer, intent(in) :: chunk, n, stride, levels, tracers
  real, intent(in) :: qmin(tracers)
  real, intent(inout) :: q(stride, levels, tracers)
  q(:n, :, 1) = max(q(:n, :, 1), qmin(1))
end subroutine

! Cools the lowest level by a quarter of a degree, so that tests can see where in the step it acts.
subroutine dadadj(chunk, n, pmid, pint, pdel, t, q)
  integer, intent(in) :: chunk, n
  real, intent(in) :: pmid(8, 30), pint(8, 31), pdel(8, 30)
  real, intent(inout) :: t(8, 30), q(8, 30)
  t(:n, 30) = t(:n, 30) - 0.25
end subroutine

subroutine srfxfer(chunk, n, ps, u, v, t, q, exner, z, pmid, rpdel)
  use comsrf, only: surface_state2d
  integer, intent(in) :: chunk, n
  real, intent(in) :: ps(8), u(8), v(8), t(8), q(8), exner(8), z(8), pmid(8, 30), rpdel(8)
  surface_state2d(chunk)%tbot = t
end subroutine

! CAM has a routine of this name, with eight-byte reals.
subroutine sgemm()
  error stop "the core reached the host's SGEMM"
end subroutine
