  logical :: nlend
  real(r8) :: divdampn
  common /comctl/ divdampn, nlend
