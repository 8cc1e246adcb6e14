  real(r8) :: scon, eccen, obliqr, lambm0, mvelpp
  common /comsol/ scon, eccen, obliqr, lambm0, mvelpp
