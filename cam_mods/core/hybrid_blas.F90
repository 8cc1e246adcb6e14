! Matrix products for a block of columns, and the padding that makes a column's result independent of its block.
!
! BLAS orders its sums by the shape of a product, and OpenBLAS's AVX2 kernel treats the first and last eight columns of a
! block differently from the rest. Trial products show which lengths of block, with or without unused margins, give
! every column the same bits.
module hybrid_blas
  use, intrinsic :: iso_c_binding, only: c_float, c_int
  use, intrinsic :: iso_fortran_env, only: sp => real32
  use hybrid_activations, only: block_size
  implicit none
  private
  public :: padding_type, check_blas, multiply, try_paddings, padded_length, max_columns

  integer, parameter :: margin = 8
  integer, parameter :: max_columns = block_size - 2*margin  ! that a block is sure to have room for
  integer, parameter :: lengths(*) = [16, 32, 64, 80, 128, 144, max_columns, block_size]

  type :: padding_type
    integer :: margin = 0  ! unused columns at each end of a block
    logical :: is_uniform(size(lengths)) = .true.          ! whether a block of each length treats all columns alike
    logical :: is_uniform_inside(size(lengths)) = .true.   ! the same, leaving out the margins
  end type padding_type

  ! BLAS's C name: CAM has its own routine called SGEMM, which it compiles with eight-byte reals.
  integer(c_int), parameter :: column_major = 102, not_transposed = 111
  interface
    pure subroutine cblas_sgemm(order, transa, transb, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc) bind(c)
      import :: c_float, c_int
      integer(c_int), value :: order, transa, transb, m, n, k, lda, ldb, ldc
      real(c_float), value :: alpha, beta
      real(c_float), intent(in) :: a(lda, *), b(ldb, *)
      real(c_float), intent(inout) :: c(ldc, *)
    end subroutine cblas_sgemm
  end interface

contains

  pure subroutine multiply(n, inputs, weights, outputs)
    integer, intent(in) :: n
    real(sp), intent(in) :: inputs(block_size, *)
    real(sp), contiguous, intent(in) :: weights(:, :)
    real(sp), intent(inout) :: outputs(block_size, *)

    call cblas_sgemm(column_major, not_transposed, not_transposed, n, size(weights, 2), size(weights, 1), 1.0_sp, &
                     inputs, block_size, weights, size(weights, 1), 0.0_sp, outputs, block_size)
  end subroutine multiply

  ! Some libraries pass cblas_sgemm on to SGEMM, and would then reach the host's.
  subroutine check_blas(error)
    character(:), allocatable, intent(out) :: error
    real(sp) :: inputs(block_size, 4), outputs(block_size, 4), weights(4, 4)

    inputs = 3.0_sp
    weights = 5.0_sp
    outputs = 0.0_sp
    call multiply(2, inputs, weights(:2, :2), outputs)
    if (.not. all(abs(outputs(:2, :2) - 30.0_sp) < 1.0e-3_sp)) then
      error = 'cblas_sgemm gives wrong products in this executable; link it with OpenBLAS'
    end if
  end subroutine check_blas

  ! Rules out the paddings with which copies of one column differ after a product with these weights.
  subroutine try_paddings(weights, padding)
    real(sp), contiguous, intent(in) :: weights(:, :)
    type(padding_type), intent(inout) :: padding
    real(sp), allocatable :: copies(:, :), outputs(:, :), expected(:)
    logical :: same(block_size)
    integer :: i, j, n

    allocate (copies(block_size, size(weights, 1)), outputs(block_size, size(weights, 2)), expected(size(weights, 2)))
    do j = 1, size(weights, 1)
      copies(:, j) = sin(real(j, sp))
    end do
    do i = size(lengths), 1, -1
      n = lengths(i)
      call multiply(n, copies, weights, outputs)
      if (n == block_size) expected(:) = outputs(block_size/2, :)
      same = .true.
      do j = 1, size(expected)
        where (abs(outputs(:n, j) - expected(j)) > 0.0_sp) same(:n) = .false.
      end do
      if (.not. all(same(:n))) padding%is_uniform(i) = .false.
      if (.not. all(same(margin + 1:n - margin))) padding%is_uniform_inside(i) = .false.
    end do
    padding%margin = merge(0, margin, padding%is_uniform(size(lengths)))
  end subroutine try_paddings

  ! The shortest block that holds n columns between its margins and gives them the bits that a full one would.
  pure integer function padded_length(padding, n)
    type(padding_type), intent(in) :: padding
    integer, intent(in) :: n

    padded_length = min(block_size, minval(lengths, mask=lengths >= n + 2*padding%margin .and. &
                                           merge(padding%is_uniform, padding%is_uniform_inside, padding%margin == 0)))
  end function padded_length

end module hybrid_blas
