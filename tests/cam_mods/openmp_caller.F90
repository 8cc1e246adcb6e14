! Threads that share one network must each get the serial answer. Prints the threads, and the calls that did not.
program openmp_caller
  use, intrinsic :: iso_fortran_env, only: sp => real32
  use hybrid_network, only: network_type, load_network, predict, work_size
  use omp_lib, only: omp_get_num_threads
  implicit none
  integer, parameter :: rows = 150, calls = 64
  type(network_type) :: networks(1)
  character(:), allocatable :: error
  real(sp), allocatable :: inputs(:, :, :), outputs(:, :, :, :), outside(:, :), work(:)
  integer :: i, pass, threads

  call load_network('absent', networks(1), error)
  print '(a)', error
  call load_network('bundle', networks(1), error)
  allocate (inputs(networks(1)%n_inputs, rows, calls), outputs(networks(1)%n_outputs, rows, calls, 2), outside(rows, calls))
  allocate (work(work_size(networks)))
  call random_number(inputs)
  do pass = 1, 2
    !$omp parallel do if (pass == 2) num_threads(4) firstprivate(work) lastprivate(threads) schedule(static, 1)
    do i = 1, calls
      call predict(networks, inputs(:, :, i), outputs(:, :, i, pass), outside(:, i), work)
      threads = omp_get_num_threads()
    end do
  end do
  print '(i0, 1x, i0)', threads, count([(.not. all(abs(outputs(:, :, i, 1) - outputs(:, :, i, 2)) <= 0.0_sp), i=1, calls)])
end program openmp_caller
