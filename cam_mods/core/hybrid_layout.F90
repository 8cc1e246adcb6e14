! What a network's inputs and outputs mean: the known variables and transforms, and the reader of features.nml.
module hybrid_layout
  use, intrinsic :: iso_fortran_env, only: sp => real32, dp => real64
  use hybrid_optics, only: point_length, spectral_point
  use hybrid_text, only: decimal, lower_case, read_file
  implicit none
  private
  public :: layout_type, vector_entry, variables, transforms, part_names, read_layout, parse_layout
  public :: vector_length, needed_variables, same_grid, same_parts, predicts_fluxes

  ! Indices into `variables`. A network may take the first n_features. A host gives the first n_input_variables, but for
  ! DT_KNOWN, which the core works out. The rest are outputs.
  integer, parameter, public :: var_t = 1, var_q = 2, var_v = 3, var_o3vmr = 4, var_dt_prev = 5, var_dq_prev = 6, &
                                var_ps = 7, var_solin = 8, var_shflx = 9, var_lhflx = 10, var_coszrs = 11, var_ts = 12, &
                                n_features = 12, var_co2vmr = 13, var_f12vmr = 17, var_deficit = 18, var_dt_known = 19, &
                                n_input_variables = 19, var_dt = 20, var_dq = 21, var_fsnt = 22, var_flns = 25
  ! Indices into `transforms` and `part_names`.
  integer, parameter, public :: transform_none = 1, transform_rh = 2, transform_buoyancy = 3, transform_scaled = 4, &
                                transform_rh_bounded = 5, transform_rh_upstream = 6, transform_remainder = 7, &
                                transform_relative = 8
  integer, parameter, public :: part_clear_sky = 1, part_limit_heat = 2, part_condensation = 3, part_rain_deficit = 4, &
                                part_energy = 5
  integer, parameter :: supported_version = 2, max_entries = 100, max_levels = 500, max_points = 64

  ! Physics beside the network, which a bundle may ask for. See hybrid_known and hybrid_budgets.
  character(12), parameter :: part_names(5) = [character(12) :: 'clear_sky', 'limit_heat', 'condensation', 'rain_deficit', &
                                               'energy']

  type :: variable_type
    character(8) :: name, units
    logical :: is_profile
  end type variable_type

  type(variable_type), parameter :: variables(26) = [ &
    variable_type('T', 'K', .true.), &
    variable_type('Q', 'kg/kg', .true.), &
    variable_type('V', 'm/s', .true.), &
    variable_type('O3VMR', 'mol/mol', .true.), &
    variable_type('DT_PREV', 'K/s', .true.), &
    variable_type('DQ_PREV', 'kg/kg/s', .true.), &
    variable_type('PS', 'Pa', .false.), &
    variable_type('SOLIN', 'W/m2', .false.), &
    variable_type('SHFLX', 'W/m2', .false.), &
    variable_type('LHFLX', 'W/m2', .false.), &
    variable_type('COSZRS', '1', .false.), &
    variable_type('TS', 'K', .false.), &
    variable_type('CO2VMR', 'mol/mol', .false.), &
    variable_type('CH4VMR', 'mol/mol', .false.), &
    variable_type('N2OVMR', 'mol/mol', .false.), &
    variable_type('F11VMR', 'mol/mol', .false.), &
    variable_type('F12VMR', 'mol/mol', .false.), &
    variable_type('DEFICIT', 'kg/m2', .false.), &
    variable_type('DT_KNOWN', 'K/s', .true.), &
    variable_type('DT', 'K/s', .true.), &
    variable_type('DQ', 'kg/kg/s', .true.), &
    variable_type('FSNT', 'W/m2', .false.), &
    variable_type('FSNS', 'W/m2', .false.), &
    variable_type('FLNT', 'W/m2', .false.), &
    variable_type('FLNS', 'W/m2', .false.), &
    variable_type('PRECT', 'm/s', .false.)]

  ! A new transform takes a row here and a case in hybrid_features.
  type :: transform_type
    character(12) :: name, units  ! blank units: those of the variable
    integer :: variable           ! the one that it applies to; 0: any
    integer :: needs(4)           ! other variables that it reads; 0: unused
  end type transform_type

  type(transform_type), parameter :: transforms(8) = [ &
    transform_type('none', '', 0, [0, 0, 0, 0]), &
    transform_type('rh', '1', var_q, [var_t, var_ps, 0, 0]), &
    transform_type('buoyancy', 'm/s2', var_t, [var_q, var_ps, 0, 0]), &
    transform_type('scaled', 'kg/m2/s', var_lhflx, [var_t, var_q, var_ps, 0]), &
    transform_type('rh_bounded', '1', var_q, [var_t, var_ps, 0, 0]), &
    transform_type('rh_upstream', '1', var_q, [var_t, var_ps, 0, 0]), &
    transform_type('remainder', '', var_dt_prev, [0, 0, 0, 0]), &
    transform_type('relative', '1/s', var_dq_prev, [var_q, 0, 0, 0])]  ! also for the output DQ

  type :: vector_entry
    integer :: variable, first, last, transform  ! levels count from 1 at the top; 1 to 1 for a scalar
  end type vector_entry

  type :: layout_type
    type(vector_entry), allocatable :: inputs(:), outputs(:)
    real(dp), allocatable :: hyai(:), hybi(:)  ! interface pressure = p0*hyai + PS*hybi
    real(dp) :: p0 = 0.0_dp
    logical :: solin_lagged = .false.          ! SOLIN was learned as the mean of this step's and the last one's
    logical :: has(size(part_names)) = .false.
    type(spectral_point), allocatable :: longwave(:), shortwave(:)  ! those of the clear sky that the network learned beside
  end type layout_type

  ! An entry as features.nml spells it.
  type :: named_entry
    character(32) :: variable = ''
    integer :: first = 0, last = 0
    character(32) :: transform = 'none', units = ''
  end type named_entry

contains

  subroutine read_layout(path, layout, error)
    character(*), intent(in) :: path
    type(layout_type), intent(out) :: layout
    character(:), allocatable, intent(out) :: error
    character(:), allocatable :: text

    call read_file(path, text, error)
    if (allocated(error)) return
    call parse_layout(text, layout, error)
    if (allocated(error)) error = path//': '//error
  end subroutine read_layout

  subroutine parse_layout(text, layout, error)
    character(*), intent(in) :: text
    type(layout_type), intent(out) :: layout
    character(:), allocatable, intent(out) :: error
    real(dp), parameter :: unset = -1.0_dp
    integer :: format_version, status, n
    character(32) :: solin_timing, parts(max_entries)
    character(256) :: reason
    character(:), allocatable :: record
    real(dp) :: p0, hyai(max_levels + 1), hybi(max_levels + 1)
    type(named_entry) :: input(max_entries), output(max_entries)
    real(sp) :: longwave(point_length*max_points), shortwave(point_length*max_points)
    namelist /features/ format_version, solin_timing, p0, hyai, hybi, input, output, parts, longwave, shortwave

    format_version = 0
    solin_timing = ''
    p0 = unset
    hyai = unset
    hybi = unset
    parts = ''
    longwave = huge(longwave)
    shortwave = huge(shortwave)
    record = one_record(text)
    read (record, nml=features, iostat=status, iomsg=reason)
    n = count(hyai >= 0.0_dp)

    if (format_version > supported_version) then
      error = 'format_version is '//decimal(format_version)//', but this hybridcam reads up to '//decimal(supported_version)
    else if (status < 0 .or. index(lower_case(record), '&features') == 0) then
      error = 'no complete group &features ... /'
    else if (status > 0) then
      error = trim(reason)
    else if (format_version < 1) then
      error = 'format_version is missing'
    else if (all(lower_case(solin_timing) /= ['current', 'lagged '])) then
      error = "solin_timing must be 'current' or 'lagged', not '"//trim(solin_timing)//"'"
    else if (n < 2 .or. count(hybi >= 0.0_dp) /= n) then
      error = 'hyai and hybi must each have one value of 0 or more for every level interface'
    else if (.not. (p0 > 0.0_dp .and. p0 < huge(p0))) then
      error = 'p0 must be a positive pressure in Pa'
    else if (.not. (all(hyai(2:n) + hybi(2:n) > hyai(:n - 1) + hybi(:n - 1)) .and. hyai(n) + hybi(n) < 2.0_dp)) then
      error = 'hyai + hybi must rise from the top of the model to about 1 at the surface'
    end if
    if (allocated(error)) return

    layout%p0 = p0
    layout%hyai = hyai(:n)
    layout%hybi = hybi(:n)
    layout%solin_lagged = lower_case(solin_timing) == 'lagged'
    call resolve_entries('input', input, 1, n_features, n - 1, layout%inputs, error)
    if (allocated(error)) return
    call resolve_entries('output', output, n_input_variables + 1, size(variables), n - 1, layout%outputs, error)
    if (.not. allocated(error)) call resolve_parts(parts, layout, error)
    if (.not. allocated(error)) call resolve_points('longwave', longwave, layout%has(part_clear_sky), layout%longwave, error)
    if (.not. allocated(error)) call resolve_points('shortwave', shortwave, layout%has(part_clear_sky), layout%shortwave, error)
  end subroutine parse_layout

  subroutine resolve_parts(named, layout, error)
    character(*), intent(in) :: named(:)
    type(layout_type), intent(inout) :: layout
    character(:), allocatable, intent(out) :: error
    integer :: i

    do i = 1, size(named)
      if (named(i) /= '' .and. all(part_names /= lower_case(named(i)))) then
        error = "unknown part '"//trim(named(i))//"'; choose from"//listed(part_names)
        return
      end if
      layout%has = layout%has .or. part_names == lower_case(named(i))
    end do
    if (any(layout%inputs%transform == transform_remainder) .and. .not. layout%has(part_clear_sky)) then
      error = 'the transform remainder needs the part clear_sky'
    else if (layout%has(part_energy) .and. .not. predicts_fluxes(layout)) then
      error = 'the part energy needs the outputs FSNT, FSNS, FLNT and FLNS'
    end if
  end subroutine resolve_parts

  subroutine resolve_points(name, numbers, is_needed, points, error)
    character(*), intent(in) :: name
    real(sp), intent(in) :: numbers(:)
    logical, intent(in) :: is_needed
    type(spectral_point), allocatable, intent(out) :: points(:)
    character(:), allocatable, intent(out) :: error
    integer :: n

    n = count(.not. numbers >= huge(numbers))
    allocate (points(n/point_length))
    if (n > 0 .and. .not. is_needed) then
      error = name//' is given without the part clear_sky'
    else if (is_needed .and. (n == 0 .or. mod(n, point_length) /= 0 .or. .not. all(abs(numbers(:n)) < huge(numbers)))) then
      error = 'the part clear_sky needs '//decimal(point_length)//' finite numbers in '//name//' for each spectral point'
    else if (n > 0) then
      points(:) = transfer(numbers(:n), points)
    end if
  end subroutine resolve_points

  ! The text on one line and without comments, so that line ends of any kind will do.
  pure function one_record(text) result(record)
    character(*), intent(in) :: text
    character(:), allocatable :: record
    logical :: in_comment, line_end
    integer :: i

    record = text//' '
    in_comment = .false.
    do i = 1, len(text)
      line_end = scan(text(i:i), achar(10)//achar(13)) == 1
      in_comment = (in_comment .or. text(i:i) == '!') .and. .not. line_end
      if (in_comment .or. line_end) record(i:i) = ' '
    end do
  end function one_record

  subroutine resolve_entries(side, named, first_known, last_known, n_levels, entries, error)
    character(*), intent(in) :: side
    type(named_entry), intent(in) :: named(:)
    integer, intent(in) :: first_known, last_known  ! the part of `variables` that this side may use
    integer, intent(in) :: n_levels
    type(vector_entry), allocatable, intent(out) :: entries(:)
    character(:), allocatable, intent(out) :: error
    integer :: i, known

    allocate (entries(max(1, findloc(named%variable /= '', .true., dim=1, back=.true.))))
    do i = 1, size(entries)
      known = findloc(lower_case(variables%name) == lower_case(named(i)%variable), .true., dim=1)
      if (named(i)%variable == '') then
        error = 'is missing'
      else if (known < first_known .or. known > last_known) then
        error = "has the unknown variable '"//trim(named(i)%variable)//"'; choose from"// &
                listed(variables(first_known:last_known)%name)
      else
        call resolve_entry(named(i), known, n_levels, entries(i), error)
      end if
      if (.not. allocated(error)) then
        if (any(overlap(entries(:i - 1), entries(i)))) error = 'lists '//trim(variables(known)%name)//' a second time'
      end if
      if (allocated(error)) then
        error = side//' '//decimal(i)//' '//error
        return
      end if
    end do
  end subroutine resolve_entries

  subroutine resolve_entry(named, variable, n_levels, resolved, error)
    type(named_entry), intent(in) :: named
    integer, intent(in) :: variable, n_levels
    type(vector_entry), intent(out) :: resolved
    character(:), allocatable, intent(out) :: error
    character(:), allocatable :: name, units
    integer :: transform, bottom

    name = trim(variables(variable)%name)
    bottom = merge(n_levels, 1, variables(variable)%is_profile)
    transform = findloc(transforms%name == lower_case(named%transform), .true., dim=1)
    resolved = vector_entry(variable, named%first, named%last, transform)
    if (named%first == 0 .and. named%last == 0) resolved = vector_entry(variable, 1, bottom, transform)
    if (transform == 0) then
      error = "has the unknown transform '"//trim(named%transform)//"'; choose from"//listed(transforms%name)
      return
    end if
    units = trim(transforms(transform)%units)
    if (units == '') units = trim(variables(variable)%units)

    if (all(transforms(transform)%variable /= [0, variable, merge(var_dq_prev, 0, variable == var_dq)])) then
      error = 'applies '//trim(transforms(transform)%name)//' to '//name//', but that transform is for '// &
              trim(variables(transforms(transform)%variable)%name)
    else if (resolved%first < 1 .or. resolved%first > resolved%last .or. resolved%last > bottom) then
      error = 'has levels '//decimal(named%first)//' to '//decimal(named%last)//', but those of '//name// &
              ' run from 1 to '//decimal(bottom)
    else if (named%units /= '' .and. lower_case(named%units) /= lower_case(units)) then
      error = "has units '"//trim(named%units)//"', but "//name//" is exchanged in '"//units//"'"
    end if
  end subroutine resolve_entry

  elemental logical function overlap(a, b)
    type(vector_entry), intent(in) :: a, b

    overlap = a%variable == b%variable .and. (a%transform == b%transform .or. a%variable == var_dq) .and. &
              a%first <= b%last .and. b%first <= a%last
  end function overlap

  pure function listed(names)
    character(*), intent(in) :: names(:)
    character(:), allocatable :: listed
    integer :: i

    listed = ''
    do i = 1, size(names)
      listed = listed//' '//trim(names(i))
    end do
  end function listed

  pure integer function vector_length(entries)
    type(vector_entry), intent(in) :: entries(:)

    vector_length = sum(entries%last - entries%first + 1)
  end function vector_length

  ! Which of the host's variables the inputs and the parts are computed from.
  pure function needed_variables(layout) result(needed)
    type(layout_type), intent(in) :: layout
    logical :: needed(n_input_variables)
    integer :: i, variable

    needed = .false.
    do i = 1, size(layout%inputs)
      do variable = 1, n_input_variables
        if (variable == layout%inputs(i)%variable) needed(variable) = .true.
        if (any(variable == transforms(layout%inputs(i)%transform)%needs)) needed(variable) = .true.
      end do
    end do
    if (layout%has(part_clear_sky)) then
      needed([var_t, var_q, var_ps, var_o3vmr, var_solin, var_coszrs, var_ts]) = .true.
      needed(var_co2vmr:var_f12vmr) = .true.
    end if
    if (any(layout%outputs%transform == transform_relative)) needed(var_q) = .true.
    if (layout%has(part_condensation)) needed(var_t) = .true.
    if (layout%has(part_energy)) needed([var_t, var_solin, var_shflx]) = .true.
  end function needed_variables

  pure logical function predicts_fluxes(layout)
    type(layout_type), intent(in) :: layout

    predicts_fluxes = count(layout%outputs%variable >= var_fsnt .and. layout%outputs%variable <= var_flns) == 4
  end function predicts_fluxes

  pure logical function same_parts(a, b)
    type(layout_type), intent(in) :: a, b

    same_parts = all(a%has .eqv. b%has) .and. size(a%longwave) == size(b%longwave) .and. size(a%shortwave) == size(b%shortwave)
    if (same_parts) same_parts = all(transfer([a%longwave, a%shortwave], [0]) == transfer([b%longwave, b%shortwave], [0]))
  end function same_parts

  ! Whether two grids agree well enough that one may have been stored in single precision.
  pure logical function same_grid(layout, p0, hyai, hybi)
    type(layout_type), intent(in) :: layout
    real(dp), intent(in) :: p0, hyai(:), hybi(:)

    same_grid = size(hyai) == size(layout%hyai)
    if (same_grid) same_grid = all(abs(p0/layout%p0*hyai - layout%hyai) <= 1.0e-6_dp) &
                               .and. all(abs(hybi - layout%hybi) <= 1.0e-6_dp)
  end function same_grid

end module hybrid_layout
