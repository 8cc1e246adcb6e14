! Shadows the set-up of the conventional cloud scheme, which a hybrid run never calls. CAM comes here on every kind of
! start, after it knows its grid and before it closes the list of history fields.
subroutine cldinti()
  use hybrid_cam, only: hybrid_init
  implicit none

  call hybrid_init()
end subroutine cldinti
