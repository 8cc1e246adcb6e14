! One rank of a toy CAM: calls the source modifications in CAM's order, with a bulk surface and no dynamics.
program cam_driver
  use comsrf
  use ghg_surfvals
  use history
  use phys_buffer
  use physics_types
  use pmgrid
  use ppgrid
  use shr_kind_mod, only: r8 => shr_kind_r8
  use time_manager
  implicit none
#include <comctl.h>
#include <comhyb.h>
#include <comsol.h>
  real, parameter :: dt = 1800
  type(physics_state), allocatable :: state(:)
  type(physics_tend), allocatable :: tend(:)
  type(pbuf_fld) :: pbuf(pbuf_size_max)
  real, allocatable :: qrs(:, :, :), qrl(:, :, :), fsns(:, :), flns(:, :), prcsnw(:, :), fsds(:, :)
  real :: x(1), wind = 5
  logical, external :: rstwr
  integer :: c, i, k, unit, nsrest = 0, nestep
  namelist /camexp/ begchunk, endchunk, iam, nsrest, nestep, wind, hyai, hybi, empty_htapes, fincl, co2vmr

  read (*, nml=camexp)
  ps0 = 1e5
  scon = 1.367e6
  associate (a => begchunk, b => endchunk)
    allocate (state(a:b), tend(a:b), srfflx_state2d(a:b), surface_state2d(a:b), qrs(pcols, pver, a:b), qrl(pcols, pver, a:b))
    allocate (fsns(pcols, a:b), flns(pcols, a:b), fsnt(pcols, a:b), flnt(pcols, a:b), prcsnw(pcols, a:b), fsds(pcols, a:b))
    allocate (pbuf(1)%fld_ptr(1, pcols, pver, a:b, 1), pbuf(2)%fld_ptr(1, pcols, pver, a:b, 1))
  end associate
  srfflx_state2d = srfflx_state(0, 0, 300)

  do c = begchunk, endchunk
    associate (s => state(c))
      s%lchnk = c
      s%ncol = get_ncols_p(c)
      s%ps = [(98000 + 100*i + 10*c, i=1, pcols)]
      s%pint = spread(ps0*hyai, 1, pcols) + spread(s%ps, 2, pver + 1)*spread(hybi, 1, pcols)
      s%pmid = (s%pint(:, 2:) + s%pint(:, :pver))/2
      s%pdel = s%pint(:, 2:) - s%pint(:, :pver)
      s%t = 200 + 90*s%pmid/ps0 + reshape([(3*sin(real(k + c)), k=1, pcols*pver)], [pcols, pver])
      s%q = spread(5e-7 + 0.006*(s%pmid/ps0)**4, 3, ppcnst)
      s%u = 5
      s%u(2, 7) = wind
      s%v = 8*cos(s%t)
      s%t(s%ncol + 1:, :) = -1  ! columns that are not in use hold rubbish
    end associate
  end do
  if (nsrest == 1) then
    open (newunit=unit, file='restart', form='unformatted')
    read (unit) step, state, qrs, qrl, fsnt, flnt, fsns
    close (unit)
    step = step + 1
    first_restart_step = step
  end if
  call cldinti()
  open (history_unit, file='history.txt', position='append')

  do while (step <= nestep)
    call tphysbc_internallythreaded(dt, x, x, srfflx_state2d, x, surface_state2d, x, qrs, qrl, fsns, fsnt, flns, flnt, &
                                    state, tend, pbuf, prcsnw, fsds, x, x, x, x, &
                                    x, x, x, x, x, x, x, x, x, x, x, x, x, x, x, x, x, x, x, x, x, x, x)
    do c = begchunk, endchunk
      srfflx_state2d(c) = srfflx_state(2*(300 - surface_state2d(c)%tbot), 8*(300 - surface_state2d(c)%tbot), 300)
      state(c)%t(:state(c)%ncol, :) = pbuf(1)%fld_ptr(1, :state(c)%ncol, :, c, 1) + dt*tend(c)%dtdt(:state(c)%ncol, :)
      call outfld('FLX_NET', tend(c)%flx_net, pcols, c)
      call outfld('TBOT', surface_state2d(c)%tbot, pcols, c)
    end do
    nlend = step == nestep
    hstwr = mod(step, nhtfrq) == 0
    if (rstwr()) then
      print '(a, i0)', 'restart file at step ', step
      open (newunit=unit, file='restart', form='unformatted')
      write (unit) step, state, qrs, qrl, fsnt, flnt, fsns
      close (unit)
    end if
    step = step + 1
  end do
end program cam_driver
