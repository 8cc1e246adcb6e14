! Shadows CAM's test for whether this step ends with a restart file, and keeps its rule: at the end of the run, and
! whenever the first history tape completes a month or a file.
!
! CAM's restart file omits the surface heat fluxes, which the network needs on the next step. This is the last call
! before that file is written, so they are copied here to two radiative fluxes, which it holds and a hybrid run leaves
! idle.
logical function rstwr()
  use comsrf, only: flnt, fsnt, srfflx_state2d
  use history, only: hstwr, mfilt, nfils, nhtfrq
  use ppgrid, only: begchunk, endchunk
  use shr_kind_mod, only: r8 => shr_kind_r8
  use time_manager, only: get_nstep
  implicit none
#include <comctl.h>
  integer :: chunk

  rstwr = nlend .or. (get_nstep() > 1 .and. hstwr(1) .and. (nhtfrq(1) == 0 .or. nfils(1) >= mfilt(1)))
  if (.not. rstwr) return
  do chunk = begchunk, endchunk
    fsnt(:, chunk) = srfflx_state2d(chunk)%shf
    flnt(:, chunk) = srfflx_state2d(chunk)%lhf
  end do
end function rstwr
