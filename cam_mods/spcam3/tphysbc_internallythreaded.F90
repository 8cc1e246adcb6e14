! Shadows SPCAM3's physics before the surface: dry adjustment, then the network in place of convection, clouds,
! radiation and the cloud model.
!
! The arguments are those that physpkg passes. Five arrays that CAM keeps in its restart file, and that only radiation
! would use, carry the network's memory; they are named here for what they hold.
subroutine tphysbc_internallythreaded(dt, pblht, tpert, fluxes, qpert, surface, snowh, last_heating, last_moistening, &
                                      deficit, restart_sensible_flux, flns, restart_latent_flux, state, tend, pbuf, &
                                      prcsnw, fsds, landm, landfrac, ocnfrac, icefrac, &
                                      crm01, crm02, crm03, crm04, crm05, crm06, crm07, crm08, crm09, crm10, crm11, crm12, &
                                      crm13, crm14, crm15, crm16, crm17, crm18, crm19, crm20, crm21, crm22, crm23)
  use check_energy, only: check_energy_chng
  use comsrf, only: srfflx_state, surface_state
  use constituents, only: ppcnst, qmin
  use diagnostics, only: diag_dynvar
  use history, only: outfld
  use hybrid_cam, only: gather_inputs, get_tendencies, needs_state_diagnostics, run_network, stop_if_blown_up
  use phys_buffer, only: pbuf_fld, pbuf_get_fld_idx, pbuf_size_max
  use physconst, only: cpair, gravit
  use physics_types, only: physics_ptend, physics_ptend_init, physics_state, physics_tend, physics_update
  use ppgrid, only: begchunk, endchunk, pcols, pver
  use shr_kind_mod, only: r8 => shr_kind_r8
  use time_manager, only: get_nstep, is_first_restart_step
  implicit none
  real(r8), intent(in) :: dt  ! s
  type(srfflx_state), intent(inout) :: fluxes(begchunk:endchunk)
  type(surface_state), intent(inout) :: surface(begchunk:endchunk)
  real(r8), intent(inout), dimension(pcols, pver, begchunk:endchunk) :: last_heating, last_moistening         ! qrs, qrl
  real(r8), intent(in), dimension(pcols, begchunk:endchunk) :: restart_sensible_flux, restart_latent_flux  ! see rstwr
  real(r8), intent(inout) :: deficit(pcols, begchunk:endchunk)                                             ! fsns
  real(r8), intent(out), dimension(pcols, begchunk:endchunk) :: flns, prcsnw, fsds
  type(physics_state), intent(inout) :: state(begchunk:endchunk)
  type(physics_tend), intent(inout) :: tend(begchunk:endchunk)
  type(pbuf_fld), intent(inout) :: pbuf(pbuf_size_max)
  real(r8), intent(in), dimension(*) :: pblht, tpert, qpert, snowh, landm, landfrac, ocnfrac, icefrac, &  ! not used
    crm01, crm02, crm03, crm04, crm05, crm06, crm07, crm08, crm09, crm10, crm11, crm12, &
    crm13, crm14, crm15, crm16, crm17, crm18, crm19, crm20, crm21, crm22, crm23
  external :: dadadj, qneg3, srfxfer
  type(physics_ptend) :: change
  integer :: c, initial_t, initial_q

  initial_t = pbuf_get_fld_idx('TINI')
  initial_q = pbuf_get_fld_idx('QINI')
  call physics_ptend_init(change)
  if (get_nstep() == 0) then
    last_heating = 0.0_r8
    last_moistening = 0.0_r8
    deficit = 0.0_r8
  end if

  do c = begchunk, endchunk
    if (is_first_restart_step()) then
      fluxes(c)%shf = restart_sensible_flux(:, c)
      fluxes(c)%lhf = restart_latent_flux(:, c)
    end if
    call stop_if_blown_up(state(c), 'T', pver, state(c)%t)
    call stop_if_blown_up(state(c), 'Q', pver, state(c)%q)
    call stop_if_blown_up(state(c), 'U', pver, state(c)%u)
    call stop_if_blown_up(state(c), 'V', pver, state(c)%v)
    call stop_if_blown_up(state(c), 'PS', 1, state(c)%ps)
    call begin_physics(state(c), tend(c))
    call adjust_dry(state(c), tend(c))
    call gather_inputs(state(c), dt, fluxes(c)%shf, fluxes(c)%lhf, fluxes(c)%ts, last_heating(:, :, c), &
                       last_moistening(:, :, c), deficit(:, c))
  end do

  call run_network(dt)

  do c = begchunk, endchunk
    call get_tendencies(c, last_heating(:, :, c), last_moistening(:, :, c), deficit(:, c))
    call apply_network(state(c), tend(c), last_heating(:, :, c), last_moistening(:, :, c), fluxes(c)%shf)
    if (needs_state_diagnostics) call diag_dynvar(c, state(c)%ncol, state(c))
    call hand_to_surface(state(c), surface(c))
  end do
  flns = 0.0_r8
  prcsnw = 0.0_r8
  fsds = 0.0_r8

contains

  ! The later physics rebuilds temperature and dry mass from the values saved here and the summed tendencies.
  subroutine begin_physics(air, total)
    type(physics_state), intent(inout) :: air
    type(physics_tend), intent(inout) :: total

    total%dtdt = 0.0_r8
    total%dudt = 0.0_r8
    total%dvdt = 0.0_r8
    call qneg3('hybridcam', air%lchnk, air%ncol, pcols, pver, ppcnst, qmin, air%q)
    pbuf(initial_t)%fld_ptr(1, :air%ncol, :, air%lchnk, 1) = air%t(:air%ncol, :)
    pbuf(initial_q)%fld_ptr(1, :air%ncol, :, air%lchnk, 1) = air%q(:air%ncol, :, 1)
  end subroutine begin_physics

  subroutine adjust_dry(air, total)
    type(physics_state), intent(inout) :: air
    type(physics_tend), intent(inout) :: total
    real(r8), dimension(pcols, pver) :: temperature, humidity

    temperature = air%t
    humidity = air%q(:, :, 1)
    call dadadj(air%lchnk, air%ncol, air%pmid, air%pint, air%pdel, temperature, humidity)
    temperature(:air%ncol, :) = (temperature(:air%ncol, :) - air%t(:air%ncol, :))/dt
    humidity(:air%ncol, :) = (humidity(:air%ncol, :) - air%q(:air%ncol, :, 1))/dt
    call update('dadadj', air, total, temperature, humidity)
  end subroutine adjust_dry

  subroutine apply_network(air, total, heating, moistening, last_sensible_flux)
    type(physics_state), intent(inout) :: air
    type(physics_tend), intent(inout) :: total
    real(r8), intent(in) :: heating(pcols, pver), moistening(pcols, pver), last_sensible_flux(pcols)
    real(r8), parameter :: none(pcols) = 0.0_r8
    real(r8) :: after(pcols, pver)
    integer :: n

    ! This is the state that the model goes on with. CAM's update derives a provisional temperature from static energy,
    ! which differs by up to tenths of a degree and would spread a bad value through the column.
    n = air%ncol
    after(:n, :) = air%t(:n, :) + dt*heating(:n, :)
    call stop_if_blown_up(air, 'T', pver, after)
    call outfld('NNTASP  ', after, pcols, air%lchnk)
    after(:n, :) = air%q(:n, :, 1) + dt*moistening(:n, :)
    call stop_if_blown_up(air, 'Q', pver, after)
    call outfld('NNQASP  ', after, pcols, air%lchnk)

    call update('hybridcam', air, total, heating, moistening)
    call check_energy_chng(air, total, 'hybridcam', get_nstep(), dt, none, none, none, none)

    ! The dynamics' energy fixer would undo any heating that is not declared here. The later physics adds the sensible
    ! heat flux, which the network's heating already includes.
    total%flx_net(:n) = cpair/gravit*sum(heating(:n, :)*air%pdel(:n, :), dim=2) - last_sensible_flux(:n)
  end subroutine apply_network

  subroutine update(process, air, total, heating, moistening)
    character(*), intent(in) :: process
    type(physics_state), intent(inout) :: air
    type(physics_tend), intent(inout) :: total
    real(r8), intent(in) :: heating(pcols, pver), moistening(pcols, pver)  ! K/s, kg/kg/s

    change%name = process
    change%ls = .true.
    change%lq(1) = .true.
    change%s(:air%ncol, :) = cpair*heating(:air%ncol, :)
    change%q(:air%ncol, :, 1) = moistening(:air%ncol, :)
    call physics_update(air, total, change, dt)
  end subroutine update

  ! The sea's temperature is prescribed, so it needs the air above it but no rain or radiation.
  subroutine hand_to_surface(air, sea)
    type(physics_state), intent(in) :: air
    type(surface_state), intent(inout) :: sea

    call srfxfer(air%lchnk, air%ncol, air%ps, air%u(:, pver), air%v(:, pver), air%t(:, pver), air%q(:, pver, 1), &
                 air%exner(:, pver), air%zm(:, pver), air%pmid, air%rpdel(:, pver))
    sea%precc = 0.0_r8
    sea%precl = 0.0_r8
    sea%precsc = 0.0_r8
    sea%precsl = 0.0_r8
    sea%flwds = 0.0_r8
    sea%srfrad = 0.0_r8
    sea%sols = 0.0_r8
    sea%soll = 0.0_r8
    sea%solsd = 0.0_r8
    sea%solld = 0.0_r8
  end subroutine hand_to_surface

end subroutine tphysbc_internallythreaded
