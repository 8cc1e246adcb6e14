! The reader of model.txt, the text format of the Fortran-Keras Bridge (FKB). docs/bundles.md describes it.
module hybrid_fkb
  use, intrinsic :: iso_fortran_env, only: sp => real32, int64
  use hybrid_activations, only: activation_names
  use hybrid_text, only: scanner, decimal, lower_case
  implicit none
  private
  public :: fkb_layer, fkb_model, read_fkb_model, dense, batchnorm, dropout, batchnorm_epsilon
  public :: beta, gamma, mean, variance

  integer, parameter :: dense = 1, batchnorm = 2, dropout = 3
  integer, parameter :: beta = 1, gamma = 2, mean = 3, variance = 4  ! in the order of the file
  real(sp), parameter :: batchnorm_epsilon = 0.001_sp                ! fixed by the format
  integer, parameter :: max_lines = 1000, max_width = 16384, max_values = 50000000

  type :: fkb_layer
    integer :: role = 0                      ! dense, batchnorm or dropout
    integer :: n_in = 0, n_out = 0
    integer :: activation = 0                ! index into activation_names
    real(sp) :: number = 0.0_sp              ! the activation's slope, or the dropout rate
    real(sp), allocatable :: bias(:)
    real(sp), allocatable :: matrix(:, :)    ! dense: (n_in, n_out); batchnorm: (n_out, beta:variance)
  end type fkb_layer

  type :: fkb_model
    integer :: n_inputs = 0, n_outputs = 0
    integer :: number_width = 0  ! the scanner's, at the end of the file
    type(fkb_layer), allocatable :: layers(:)
  end type fkb_model

contains

  subroutine read_fkb_model(path, model, error)
    character(*), intent(in) :: path
    type(fkb_model), intent(out) :: model
    character(:), allocatable, intent(out) :: error
    type(scanner) :: file

    call file%load(path, error)
    if (.not. allocated(error)) call read_description(file, model, error)
    if (.not. allocated(error)) call skip_learning_rate(file, model%layers, error)
    if (.not. allocated(error)) call read_values(file, model%layers, error)
    model%number_width = file%width
    if (allocated(error) .or. file%at_end()) return
    call file%next_word()
    error = file%place()//'surplus values after the last layer'
  end subroutine read_fkb_model

  subroutine read_description(file, model, error)
    type(scanner), intent(inout) :: file
    type(fkb_model), intent(inout) :: model
    character(:), allocatable, intent(out) :: error
    type(fkb_layer), allocatable :: layers(:)
    character(:), allocatable :: name
    real(sp) :: number(1)
    integer :: n_lines, line, n, width, activation
    logical :: needs_activation

    call file%read_row('count of description lines', 1, number, error)
    if (.not. allocated(error)) call to_size(file, 'the count of description lines', number(1), max_lines, n_lines, error)
    if (allocated(error)) return
    allocate (layers(n_lines))
    n = 0
    width = 0
    needs_activation = .false.
    do line = 1, n_lines
      call file%next_word()
      name = lower_case(file%word())
      activation = findloc(activation_names == name, .true., dim=1)
      call check_name(file, name, line, activation > 0, needs_activation, error)
      if (.not. allocated(error)) call file%read_row("number of '"//name//"'", 1, number, error)
      if (allocated(error)) return
      needs_activation = name == 'dense'

      select case (name)
      case ('input')
        call to_size(file, 'the number of inputs', number(1), max_width, width, error)
        model%n_inputs = width
      case ('dense')
        n = n + 1
        layers(n) = fkb_layer(dense, n_in=width)
        call to_size(file, 'the width of a dense layer', number(1), max_width, width, error)
        layers(n)%n_out = width
      case ('batchnormalization', 'dropout')
        n = n + 1
        layers(n) = fkb_layer(merge(dropout, batchnorm, name == 'dropout'), width, width, number=number(1))
      case default
        layers(n)%activation = activation
        ! FKB's converter writes 0 beside every activation but leakyrelu; for elu that means the usual alpha.
        layers(n)%number = merge(1.0_sp, number(1), name == 'elu' .and. .not. abs(number(1)) > 0.0_sp)
      end select
      if (allocated(error)) return
    end do

    model%layers = layers(:n)
    model%n_outputs = width
    if (needs_activation) then
      error = file%place()//"the last dense layer has no activation line; add 'linear 0' and raise the count on line 1"
    else if (.not. any(model%layers%role == dense)) then
      error = file%place()//'the network has no dense layer'
    else if (count_values(model%layers) > max_values) then
      error = file%place()//'the network has more than the limit of '//decimal(max_values)//' weights'
    else if (file%at_end()) then
      error = file%place()//'the file describes a network but holds no weights'
    end if
  end subroutine read_description

  subroutine check_name(file, name, line, is_activation, needs_activation, error)
    type(scanner), intent(in) :: file
    character(*), intent(in) :: name
    integer, intent(in) :: line  ! of the description
    logical, intent(in) :: is_activation, needs_activation
    character(:), allocatable, intent(out) :: error

    if (name == '') then
      error = 'the file ends inside the description of the layers'
    else if (line == 1 .neqv. name == 'input') then
      error = "'input' must be the first description line, and only that one; found '"//name//"'"
    else if (is_activation) then
      if (.not. needs_activation) error = "activation '"//name//"' does not follow a dense line; "// &
                                          "FKB's converter may have overwritten a layer here"
    else if (all(name /= [character(18) :: 'input', 'dense', 'batchnormalization', 'dropout'])) then
      error = "unknown layer or activation '"//name//"'"
      if (scan(name(1:1), '0123456789+-.') == 1) error = 'the description has fewer lines than line 1 says'
    else if (needs_activation) then
      error = "'"//name//"' stands where the activation of the dense layer before it should be"
    end if
    if (allocated(error)) error = file%place()//error
  end subroutine check_name

  ! FKB's own `save` writes sizes as reals.
  subroutine to_size(file, what, number, limit, whole, error)
    type(scanner), intent(in) :: file
    character(*), intent(in) :: what
    real(sp), intent(in) :: number
    integer, intent(in) :: limit
    integer, intent(out) :: whole
    character(:), allocatable, intent(out) :: error

    whole = 0
    if (number < 1.0_sp .or. number > real(limit, sp) .or. number > aint(number)) then
      error = file%place()//what//' must be a whole number from 1 to '//decimal(limit)//", not '"//file%word()//"'"
    else
      whole = nint(number)
    end if
  end subroutine to_size

  pure integer(int64) function count_values(layers)
    type(fkb_layer), intent(in) :: layers(:)

    count_values = sum(int(layers%n_in + 1, int64)*layers%n_out, mask=layers%role == dense) &
                   + sum(4_int64*layers%n_out, mask=layers%role == batchnorm)
  end function count_values

  ! Older files have no learning rate. A line with one number is that rate, unless it can be the bias of a first
  ! layer of width 1; then the number of values in the file decides, unless it is the usual rate and a value was lost.
  subroutine skip_learning_rate(file, layers, error)
    type(scanner), intent(inout) :: file
    type(fkb_layer), intent(in) :: layers(:)
    character(:), allocatable, intent(out) :: error
    real(sp) :: rate(1)
    logical :: is_usual

    if (file%words_left(one_line=.true.) > 1) return
    is_usual = file%text(file%position:min(file%position + 5, len(file%text))) == '0.001'//achar(10)
    if (layers(findloc(layers%role, dense, dim=1))%n_out == 1 .and. .not. is_usual) then
      if (file%words_left(one_line=.false.) == count_values(layers)) return
    end if
    call file%read_row('learning rate', 1, rate, error)
  end subroutine skip_learning_rate

  ! All biases, then all weights, then the four rows of each batch normalisation.
  subroutine read_values(file, layers, error)
    type(scanner), intent(inout) :: file
    type(fkb_layer), intent(inout) :: layers(:)
    character(:), allocatable, intent(out) :: error
    character(9), parameter :: row_names(4) = [character(9) :: 'betas', 'gammas', 'means', 'variances']
    integer :: i, row

    ! A value takes at least two bytes, unless it is repeated with a star.
    if (count_values(layers) > len(file%text)) then
      if (file%words_left(one_line=.false.) < count_values(layers)) then
        error = file%place()//'the file is too short for the '//decimal(int(count_values(layers)))// &
                ' weights of the layers described'
        return
      end if
    end if

    do i = 1, size(layers)
      if (layers(i)%role /= dense) cycle
      allocate (layers(i)%bias(layers(i)%n_out))
      call file%read_row('biases of dense layer '//ordinal(i), layers(i)%n_out, layers(i)%bias, error)
      if (allocated(error)) return
    end do
    do i = 1, size(layers)
      if (layers(i)%role /= dense) cycle
      allocate (layers(i)%matrix(layers(i)%n_in, layers(i)%n_out))
      call file%read_row('weights of dense layer '//ordinal(i), size(layers(i)%matrix), layers(i)%matrix, error)
      if (allocated(error)) return
    end do
    do i = 1, size(layers)
      if (layers(i)%role /= batchnorm) cycle
      allocate (layers(i)%matrix(layers(i)%n_out, beta:variance))
      do row = beta, variance
        call file%read_row(trim(row_names(row))//' of batch normalisation '//ordinal(i), layers(i)%n_out, &
                           layers(i)%matrix(:, row), error)
        if (allocated(error)) return
      end do
      if (any(layers(i)%matrix(:, variance) <= -batchnorm_epsilon)) then
        error = file%place()//'batch normalisation '//ordinal(i)//' has a negative variance'
        return
      end if
    end do

  contains

    function ordinal(layer)
      integer, intent(in) :: layer
      character(:), allocatable :: ordinal

      ordinal = decimal(count(layers(:layer)%role == layers(layer)%role))
    end function ordinal

  end subroutine read_values

end module hybrid_fkb
