! The core for C callers, and so for Python. Objects are opaque handles, which the caller frees.
!
! Strings end with a null. A routine that can fail takes a buffer of 2048 bytes last, and leaves it empty on success.
module hybrid_c_api
  use, intrinsic :: iso_c_binding, only: c_associated, c_char, c_double, c_f_pointer, c_float, c_int, c_loc, &
                                         c_null_char, c_null_ptr, c_ptr
  use hybrid_activations, only: activation_names, block_size
  use hybrid_bounds, only: bounds, check_bounds, departure_type, n_bounds
  use hybrid_bundle, only: bundle_type, read_bundle, read_normalisation
  use hybrid_coupler, only: tendencies_type, check_member, coupler_step, find_blowup
  use hybrid_features, only: column_field, compute_features
  use hybrid_fkb, only: fkb_layer
  use hybrid_known, only: clear_sky, clear_sky_work_size
  use hybrid_layout, only: layout_type, n_features, n_input_variables, needed_variables, parse_layout, part_names, &
                           read_layout, transforms, variables, vector_length
  use hybrid_network, only: network_type, load_network, predict, work_size
  use hybrid_optics, only: spectral_point
  implicit none
  private
  public :: c_vocabulary, c_layout_new, c_layout_free, c_layout_sizes, c_layout_contents, c_features
  public :: c_bundle_new, c_normalisation_new, c_bundle_free, c_bundle_contents, c_bundle_layer
  public :: c_ensemble_new, c_ensemble_free, c_ensemble_load, c_ensemble_check, c_predict, c_step, c_find_blowup
  public :: c_check_bounds, c_clear_sky

  integer, parameter :: buffer_length = 2048

  type :: ensemble_type
    type(network_type), allocatable :: members(:)
  end type ensemble_type

contains

  function from_c(chars) result(text)
    character(kind=c_char), intent(in) :: chars(*)
    character(:), allocatable :: text
    integer :: n

    n = 0
    do while (chars(n + 1) /= c_null_char)
      n = n + 1
    end do
    allocate (character(n) :: text)
    text(:) = transfer(chars(:n), text)
  end function from_c

  subroutine to_c(text, buffer)
    character(:), allocatable, intent(in) :: text
    character(kind=c_char), intent(out) :: buffer(buffer_length)
    integer :: i, n

    n = 0
    if (allocated(text)) n = min(len(text), buffer_length - 1)
    do i = 1, n
      buffer(i) = text(i:i)
    end do
    buffer(n + 1) = c_null_char
  end subroutine to_c

  ! The names behind the indices in this interface, as lines of comma-separated words.
  subroutine c_vocabulary(buffer) bind(c, name='hybrid_vocabulary')
    character(kind=c_char), intent(out) :: buffer(buffer_length)
    character(6), parameter :: roles(0:2) = ['input ', 'host  ', 'output']
    character(:), allocatable :: text
    integer :: i

    text = ''
    do i = 1, size(variables)
      text = text//trim(roles(count(i > [n_features, n_input_variables])))//','//trim(variables(i)%name)//','// &
             trim(variables(i)%units)//','//trim(merge('profile', 'scalar ', variables(i)%is_profile))//achar(10)
    end do
    do i = 1, size(transforms)
      text = text//'transform,'//trim(transforms(i)%name)//','//trim(transforms(i)%units)//achar(10)
    end do
    do i = 1, size(part_names)
      text = text//'part,'//trim(part_names(i))//achar(10)
    end do
    do i = 1, size(activation_names)
      text = text//'activation,'//trim(activation_names(i))//achar(10)
    end do
    do i = 1, n_bounds
      text = text//'bound,'//trim(bounds(i)%statement)//achar(10)
    end do
    call to_c(text, buffer)
  end subroutine c_vocabulary

  ! From the path of a features.nml, or from its text.
  subroutine c_layout_new(handle, source, is_path, message) bind(c, name='hybrid_layout_new')
    type(c_ptr), intent(out) :: handle
    character(kind=c_char), intent(in) :: source(*)
    integer(c_int), value :: is_path
    character(kind=c_char), intent(out) :: message(buffer_length)
    type(layout_type), pointer :: layout
    character(:), allocatable :: error

    allocate (layout)
    handle = c_loc(layout)
    if (is_path /= 0) then
      call read_layout(from_c(source), layout, error)
    else
      call parse_layout(from_c(source), layout, error)
    end if
    call to_c(error, message)
  end subroutine c_layout_new

  subroutine c_layout_free(handle) bind(c, name='hybrid_layout_free')
    type(c_ptr), value :: handle
    type(layout_type), pointer :: layout

    call c_f_pointer(handle, layout)
    deallocate (layout)
  end subroutine c_layout_free

  subroutine c_layout_sizes(handle, sizes, needed, has) bind(c, name='hybrid_layout_sizes')
    type(c_ptr), value :: handle
    integer(c_int), intent(out) :: sizes(6)  ! input entries, output entries, interfaces, points of each spectrum; 1 if SOLIN lags
    integer(c_int), intent(out) :: needed(n_input_variables), has(size(part_names))
    type(layout_type), pointer :: layout

    call c_f_pointer(handle, layout)
    sizes = [size(layout%inputs), size(layout%outputs), size(layout%hyai), size(layout%longwave), size(layout%shortwave), &
             merge(1, 0, layout%solin_lagged)]
    has = merge(1, 0, layout%has)
    needed = merge(1, 0, needed_variables(layout))
  end subroutine c_layout_sizes

  subroutine c_layout_contents(handle, entries, grid, points) bind(c, name='hybrid_layout_contents')
    type(c_ptr), value :: handle
    integer(c_int), intent(out) :: entries(*)  ! variable, first, last and transform of each input, then each output
    real(c_double), intent(out) :: grid(*)     ! p0, hyai, hybi
    type(spectral_point), intent(out) :: points(*)
    type(layout_type), pointer :: layout

    call c_f_pointer(handle, layout)
    entries(:4*(size(layout%inputs) + size(layout%outputs))) = transfer([layout%inputs, layout%outputs], [0_c_int])
    grid(:1 + 2*size(layout%hyai)) = [layout%p0, layout%hyai, layout%hybi]
    points(:size(layout%longwave) + size(layout%shortwave)) = [layout%longwave, layout%shortwave]
  end subroutine c_layout_contents

  subroutine point_at(addresses, n_columns, n_levels, fields)
    type(c_ptr), intent(in) :: addresses(n_input_variables)
    integer(c_int), intent(in) :: n_columns, n_levels
    type(column_field), intent(out) :: fields(n_input_variables)
    integer :: i, extents(2)

    do i = 1, n_input_variables
      extents = [n_columns, merge(n_levels, 1, variables(i)%is_profile)]
      if (c_associated(addresses(i))) call c_f_pointer(addresses(i), fields(i)%values, extents)
    end do
  end subroutine point_at

  subroutine c_features(handle, n_columns, addresses, features) bind(c, name='hybrid_compute_features')
    type(c_ptr), value :: handle
    integer(c_int), value :: n_columns
    type(c_ptr), intent(in) :: addresses(n_input_variables)
    type(c_ptr), value :: features  ! one row for each column
    type(layout_type), pointer :: layout
    type(column_field) :: fields(n_input_variables)
    real(c_float), pointer, contiguous :: rows(:, :)
    real(c_float), allocatable :: work(:, :)
    integer :: first, last

    call c_f_pointer(handle, layout)
    call c_f_pointer(features, rows, [vector_length(layout%inputs), n_columns])
    call point_at(addresses, n_columns, size(layout%hyai) - 1, fields)
    allocate (work(block_size, size(rows, 1)))
    do first = 1, n_columns, block_size
      last = min(first + block_size - 1, n_columns)
      call compute_features(layout, fields, first, last, work)
      rows(:, first:last) = transpose(work(:last - first + 1, :))
    end do
  end subroutine c_features

  subroutine c_clear_sky(handle, n_columns, n_levels, addresses, heating, fluxes) bind(c, name='hybrid_clear_sky')
    type(c_ptr), value :: handle
    integer(c_int), value :: n_columns, n_levels
    type(c_ptr), intent(in) :: addresses(n_input_variables)
    real(c_float), intent(inout) :: heating(n_columns, n_levels), fluxes(n_columns, 4)
    type(layout_type), pointer :: layout
    type(column_field) :: fields(n_input_variables)
    real(c_float), allocatable :: work(:)

    call c_f_pointer(handle, layout)
    call point_at(addresses, n_columns, n_levels, fields)
    allocate (work(clear_sky_work_size(layout)))
    call clear_sky(layout, fields, 1, n_columns, heating, fluxes, work)
  end subroutine c_clear_sky

  ! From a bundle folder, or from a lone model.txt.
  subroutine c_bundle_new(handle, path, message) bind(c, name='hybrid_bundle_new')
    type(c_ptr), intent(out) :: handle
    character(kind=c_char), intent(in) :: path(*)
    character(kind=c_char), intent(out) :: message(buffer_length)
    type(bundle_type), pointer :: bundle
    character(:), allocatable :: error

    allocate (bundle)
    handle = c_loc(bundle)
    call read_bundle(from_c(path), bundle, error)
    call to_c(error, message)
  end subroutine c_bundle_new

  ! A bundle without layers, from all of a folder but its model.txt.
  subroutine c_normalisation_new(handle, folder, model_name, n_in, n_out, message) bind(c, name='hybrid_normalisation_new')
    type(c_ptr), intent(out) :: handle
    character(kind=c_char), intent(in) :: folder(*), model_name(*)
    integer(c_int), value :: n_in, n_out
    character(kind=c_char), intent(out) :: message(buffer_length)
    type(bundle_type), pointer :: bundle
    character(:), allocatable :: error

    allocate (bundle)
    allocate (bundle%model%layers(0))
    handle = c_loc(bundle)
    bundle%model%n_inputs = n_in
    bundle%model%n_outputs = n_out
    call read_normalisation(from_c(folder), from_c(model_name), bundle, error)
    call to_c(error, message)
  end subroutine c_normalisation_new

  subroutine c_bundle_free(handle) bind(c, name='hybrid_bundle_free')
    type(c_ptr), value :: handle
    type(bundle_type), pointer :: bundle

    call c_f_pointer(handle, bundle)
    deallocate (bundle)
  end subroutine c_bundle_free

  type(c_ptr) function address(values)
    real(c_float), allocatable, target, intent(in) :: values(:)

    address = c_null_ptr
    if (allocated(values)) address = c_loc(values)
  end function address

  subroutine c_bundle_contents(handle, sizes, vectors) bind(c, name='hybrid_bundle_contents')
    type(c_ptr), value :: handle
    integer(c_int), intent(out) :: sizes(3)  ! layers, inputs, outputs
    type(c_ptr), intent(out) :: vectors(5)   ! input mean, scale, minimum and maximum; output scale
    type(bundle_type), pointer :: bundle

    call c_f_pointer(handle, bundle)
    sizes = [size(bundle%model%layers), bundle%model%n_inputs, bundle%model%n_outputs]
    vectors = [address(bundle%input_mean), address(bundle%input_scale), address(bundle%input_min), &
               address(bundle%input_max), address(bundle%output_scale)]
  end subroutine c_bundle_contents

  subroutine c_bundle_layer(handle, position, sizes, number, arrays) bind(c, name='hybrid_bundle_layer')
    type(c_ptr), value :: handle
    integer(c_int), value :: position
    integer(c_int), intent(out) :: sizes(4)  ! role, inputs, outputs, activation
    real(c_float), intent(out) :: number
    type(c_ptr), intent(out) :: arrays(2)    ! bias, matrix
    type(fkb_layer), pointer :: layer
    type(bundle_type), pointer :: bundle

    call c_f_pointer(handle, bundle)
    layer => bundle%model%layers(position)
    sizes = [layer%role, layer%n_in, layer%n_out, layer%activation]
    number = layer%number
    arrays = [address(layer%bias), c_null_ptr]
    if (allocated(layer%matrix)) arrays(2) = c_loc(layer%matrix)
  end subroutine c_bundle_layer

  subroutine c_ensemble_new(handle, n_members, message) bind(c, name='hybrid_ensemble_new')
    type(c_ptr), intent(out) :: handle
    integer(c_int), value :: n_members
    character(kind=c_char), intent(out) :: message(buffer_length)
    type(ensemble_type), pointer :: ensemble
    character(:), allocatable :: error

    allocate (ensemble)
    allocate (ensemble%members(n_members))
    handle = c_loc(ensemble)
    if (n_members < 1) error = 'no network bundle was given'
    call to_c(error, message)
  end subroutine c_ensemble_new

  subroutine c_ensemble_free(handle) bind(c, name='hybrid_ensemble_free')
    type(c_ptr), value :: handle
    type(ensemble_type), pointer :: ensemble

    call c_f_pointer(handle, ensemble)
    deallocate (ensemble)
  end subroutine c_ensemble_free

  subroutine c_ensemble_load(handle, member, folder, sizes, message) bind(c, name='hybrid_ensemble_load')
    type(c_ptr), value :: handle
    integer(c_int), value :: member
    character(kind=c_char), intent(in) :: folder(*)
    integer(c_int), intent(out) :: sizes(3)  ! the member's inputs and outputs; the work array of all so far
    character(kind=c_char), intent(out) :: message(buffer_length)
    type(ensemble_type), pointer :: ensemble
    character(:), allocatable :: error

    call c_f_pointer(handle, ensemble)
    call load_network(from_c(folder), ensemble%members(member), error)
    sizes = [ensemble%members(member)%n_inputs, ensemble%members(member)%n_outputs, work_size(ensemble%members)]
    call to_c(error, message)
  end subroutine c_ensemble_load

  subroutine c_ensemble_check(handle, member, folder, n_levels, grid, message) bind(c, name='hybrid_ensemble_check')
    type(c_ptr), value :: handle
    integer(c_int), value :: member, n_levels
    character(kind=c_char), intent(in) :: folder(*)
    real(c_double), intent(in) :: grid(2*n_levels + 3)  ! p0, hyai, hybi
    character(kind=c_char), intent(out) :: message(buffer_length)
    type(ensemble_type), pointer :: ensemble
    character(:), allocatable :: error

    call c_f_pointer(handle, ensemble)
    call check_member(ensemble%members(:member), from_c(folder), grid(1), grid(2:n_levels + 2), grid(n_levels + 3:), error)
    call to_c(error, message)
  end subroutine c_ensemble_check

  subroutine c_predict(handle, n, n_in, n_out, inputs, outputs, out_of_range, work) bind(c, name='hybrid_predict')
    type(c_ptr), value :: handle
    integer(c_int), value :: n, n_in, n_out
    real(c_float), intent(in) :: inputs(n_in, n)
    real(c_float), intent(out) :: outputs(n_out, n), out_of_range(n), work(*)
    type(ensemble_type), pointer :: ensemble

    call c_f_pointer(handle, ensemble)
    call predict(ensemble%members, inputs, outputs, out_of_range, work)
  end subroutine c_predict

  subroutine c_step(handle, n_columns, n_levels, addresses, dt, profiles, scalars, work, message) bind(c, name='hybrid_step')
    type(c_ptr), value :: handle
    integer(c_int), value :: n_columns, n_levels
    type(c_ptr), intent(in) :: addresses(n_input_variables)
    real(c_float), value :: dt
    real(c_float), target, intent(out) :: profiles(n_columns, n_levels, 3), scalars(n_columns, 10)  ! as tendencies_type
    real(c_float), intent(out) :: work(*)
    character(kind=c_char), intent(out) :: message(buffer_length)
    type(ensemble_type), pointer :: ensemble
    type(column_field) :: fields(n_input_variables)
    character(:), allocatable :: error

    call c_f_pointer(handle, ensemble)
    call point_at(addresses, n_columns, n_levels, fields)
    call coupler_step(ensemble%members, fields, dt, &
                      tendencies_type(profiles(:, :, 1), profiles(:, :, 2), scalars(:, 1), scalars(:, 2), scalars(:, 3), &
                                      scalars(:, 4), profiles(:, :, 3), scalars(:, 5:8), scalars(:, 9), scalars(:, 10)), &
                      work, error)
    call to_c(error, message)
  end subroutine c_step

  subroutine c_find_blowup(variable, n_columns, n_levels, values, place) bind(c, name='hybrid_find_blowup')
    character(kind=c_char), intent(in) :: variable(*)
    integer(c_int), value :: n_columns, n_levels
    real(c_float), intent(in) :: values(n_columns, n_levels)
    integer(c_int), intent(out) :: place(2)  ! column and level, from 1

    call find_blowup(from_c(variable), values, place(1), place(2))
  end subroutine c_find_blowup

  subroutine c_check_bounds(n_columns, n_levels, levels, addresses, left, places) bind(c, name='hybrid_check_bounds')
    integer(c_int), value :: n_columns, n_levels
    real(c_double), intent(in) :: levels(n_levels, 2)  ! a and b
    type(c_ptr), intent(in) :: addresses(n_input_variables)
    real(c_float), intent(out) :: left(n_columns)
    integer(c_int), intent(out) :: places(3*n_bounds)  ! as departure_type
    type(column_field) :: fields(n_input_variables)
    type(departure_type) :: found(n_bounds)

    call point_at(addresses, n_columns, n_levels, fields)
    call check_bounds(levels(:, 1), levels(:, 2), fields, 1, n_columns, left, found)
    places = transfer(found, places)
  end subroutine c_check_bounds

end module hybrid_c_api
