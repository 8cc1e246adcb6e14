! A bundle folder as it is stored, with its files checked against each other.
module hybrid_bundle
  use, intrinsic :: iso_fortran_env, only: sp => real32
  use hybrid_fkb, only: fkb_model, read_fkb_model
  use hybrid_layout, only: layout_type, read_layout, vector_length
  use hybrid_text, only: scanner, decimal
  implicit none
  private
  public :: bundle_type, read_bundle, read_normalisation

  type :: bundle_type
    type(fkb_model) :: model
    real(sp), allocatable :: input_mean(:), input_scale(:), output_scale(:)
    real(sp), allocatable :: input_min(:), input_max(:)  ! over the training set; may be absent
    type(layout_type), allocatable :: layout             ! absent from a foreign folder
  end type bundle_type

contains

  subroutine read_bundle(folder, bundle, error)
    character(*), intent(in) :: folder
    type(bundle_type), intent(out) :: bundle
    character(:), allocatable, intent(out) :: error

    call read_fkb_model(folder//'/model.txt', bundle%model, error)
    if (.not. allocated(error)) call read_normalisation(folder, 'model.txt', bundle, error)
  end subroutine read_bundle

  ! The folder's other files, for the numbers of inputs and outputs in bundle%model.
  subroutine read_normalisation(folder, model_name, bundle, error)
    character(*), intent(in) :: folder, model_name
    type(bundle_type), intent(inout) :: bundle
    character(:), allocatable, intent(out) :: error
    integer :: n_in, n_out

    n_in = bundle%model%n_inputs
    n_out = bundle%model%n_outputs
    call read_vector('inp_sub.txt', n_in, 'inputs', bundle%input_mean)
    call read_vector('inp_div.txt', n_in, 'inputs', bundle%input_scale)
    call read_vector('out_scale.txt', n_out, 'outputs', bundle%output_scale)
    if (exists('inp_min.txt') .or. exists('inp_max.txt')) then
      call read_vector('inp_min.txt', n_in, 'inputs', bundle%input_min)
      call read_vector('inp_max.txt', n_in, 'inputs', bundle%input_max)
    end if
    if (.not. allocated(error)) call check_divisors('inp_div.txt', bundle%input_scale)
    if (.not. allocated(error)) call check_divisors('out_scale.txt', bundle%output_scale)
    if (allocated(error)) return
    if (.not. exists('features.nml')) return

    allocate (bundle%layout)
    call read_layout(folder//'/features.nml', bundle%layout, error)
    if (allocated(error)) return
    if (vector_length(bundle%layout%inputs) /= n_in .or. vector_length(bundle%layout%outputs) /= n_out) then
      error = folder//'/features.nml: it describes '//decimal(vector_length(bundle%layout%inputs))//' inputs and '// &
              decimal(vector_length(bundle%layout%outputs))//' outputs, but '//model_name//' has '// &
              decimal(n_in)//' and '//decimal(n_out)
    end if

  contains

    logical function exists(name)
      character(*), intent(in) :: name

      inquire (file=folder//'/'//name, exist=exists)
    end function exists

    subroutine read_vector(name, n, side, values)
      character(*), intent(in) :: name, side
      integer, intent(in) :: n
      real(sp), allocatable, intent(out) :: values(:)
      type(scanner) :: file

      if (.not. allocated(error)) call file%load(folder//'/'//name, error)
      if (allocated(error)) return
      allocate (values(n))
      file%width = bundle%model%number_width  ! for a file of one number
      call file%read_row('values for the '//side//' of '//model_name, n, values, error)
      if (allocated(error) .or. file%at_end()) return
      call file%next_word()
      error = file%place()//'surplus values after the '//decimal(n)//' for the '//side//' of '//model_name
    end subroutine read_vector

    subroutine check_divisors(name, values)
      character(*), intent(in) :: name
      real(sp), intent(in) :: values(:)
      integer :: zero

      zero = findloc(abs(values) < tiny(values), .true., dim=1)
      if (zero > 0) error = folder//'/'//name//': value '//decimal(zero)//' is zero, but it is a divisor'
    end subroutine check_divisors

  end subroutine read_normalisation

end module hybrid_bundle
