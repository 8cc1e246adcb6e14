  real(r8) :: hyai(plevp), hybi(plev + 1), ps0
  common /comhyb/ hyai, hybi, ps0
