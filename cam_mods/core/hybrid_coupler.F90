! One step of network physics for a host's columns: tendencies, diagnostics and the blow-up check.
module hybrid_coupler
  use, intrinsic :: iso_fortran_env, only: sp => real32, dp => real64
  use hybrid_activations, only: block_size
  use hybrid_blas, only: max_columns, padded_length
  use hybrid_budgets, only: bound_sunlight, carry_deficit, close_energy, condense, diagnose_rain, limit_water, snowfall
  use hybrid_features, only: column_field, compute_features, trace_humidity
  use hybrid_known, only: clear_sky
  use hybrid_layout, only: layout_type, needed_variables, predicts_fluxes, same_grid, same_parts, variables, n_input_variables, &
                           part_clear_sky, part_condensation, part_energy, part_limit_heat, part_rain_deficit, var_deficit, &
                           var_dq, var_dq_prev, var_dt, var_dt_known, var_dt_prev, var_flns, var_fsnt, var_lhflx, var_ps, &
                           var_q, var_shflx, var_solin, var_t, transform_relative
  use hybrid_network, only: network_type, evaluate_block
  use hybrid_text, only: decimal
  implicit none
  private
  public :: tendencies_type, check_member, coupler_step, find_blowup, gives_fluxes

  ! The host's arrays for the results.
  type :: tendencies_type
    real(sp), pointer, contiguous :: heating(:, :) => null()     ! (column, level), K/s
    real(sp), pointer, contiguous :: moistening(:, :) => null()  ! (column, level), kg/kg/s, after the water limit
    real(sp), pointer, contiguous :: water_added(:) => null()    ! by the limit, kg/m2/s
    real(sp), pointer, contiguous :: precipitation(:) => null()  ! kg/m2/s; can be negative without the part rain_deficit
    real(sp), pointer, contiguous :: out_of_range(:) => null()   ! share of inputs outside the training range
    real(sp), pointer, contiguous :: limited(:) => null()        ! share of levels on which the water limit acted
    ! A host that runs only bundles without parts may leave out these four.
    real(sp), pointer, contiguous :: known_heating(:, :) => null()  ! (column, level), K/s; set with the part clear_sky
    real(sp), pointer, contiguous :: fluxes(:, :) => null()         ! (column, FSNT FSNS FLNT FLNS), W/m2; see gives_fluxes
    real(sp), pointer, contiguous :: snow(:) => null()              ! kg/m2/s; set with the part energy
    real(sp), pointer, contiguous :: deficit(:) => null()           ! kg/m2, the next step's DEFICIT; set with rain_deficit
  end type tendencies_type

contains

  ! Whether the last of these networks can run on the host's levels, in an ensemble with those before it.
  subroutine check_member(networks, folder, p0, hyai, hybi, error)
    type(network_type), intent(in) :: networks(:)
    character(*), intent(in) :: folder
    real(dp), intent(in) :: p0, hyai(:), hybi(:)
    character(:), allocatable, intent(out) :: error

    associate (member => networks(size(networks)))
      if (.not. allocated(member%layout)) then
        error = folder//': no features.nml says what its inputs and outputs are; describe them with hybridcam convert'
      else if (.not. same_grid(member%layout, p0, hyai, hybi)) then
        error = folder//'/features.nml: the network was trained on a vertical grid ('// &
                decimal(size(member%layout%hyai) - 1)//" levels) that differs from the host's ("// &
                decimal(size(hyai) - 1)//' levels)'
      else if (all(member%layout%outputs%variable /= var_dt .and. member%layout%outputs%variable /= var_dq)) then
        error = folder//'/features.nml: the network predicts neither DT nor DQ'
      else if (member%layout%solin_lagged .neqv. networks(1)%layout%solin_lagged) then
        error = folder//"/features.nml: solin_timing differs from that of the ensemble's first bundle"
      else if (.not. same_parts(member%layout, networks(1)%layout)) then
        error = folder//"/features.nml: its parts differ from those of the ensemble's first bundle"
      end if
    end associate
  end subroutine check_member

  pure logical function gives_fluxes(networks)
    type(network_type), intent(in) :: networks(:)
    integer :: i

    gives_fluxes = any([(predicts_fluxes(networks(i)%layout), i=1, size(networks))])
  end function gives_fluxes

  ! Each output is the mean over the members that predict it on that level.
  ! Previous tendencies that the host leaves out take their training means, and a deficit is then zero.
  ! A column's result does not depend on its neighbours, and so not on the number of ranks.
  subroutine coupler_step(networks, fields, dt, applied, work, error)
    type(network_type), intent(in) :: networks(:)  ! each passed by check_member
    type(column_field), intent(in) :: fields(n_input_variables)
    real(sp), intent(in) :: dt                     ! s
    type(tendencies_type), intent(in) :: applied
    real(sp), intent(out) :: work(block_size, *)   ! of length work_size(networks)
    character(:), allocatable, intent(out) :: error
    type(column_field) :: seen(n_input_variables)
    integer :: first, last, n, member, j
    real(sp) :: weights(size(applied%heating, 2), var_dt:var_flns)
    logical :: first_step

    call check_fields(networks, fields, size(applied%heating, 1), error)
    if (.not. dt > 0.0_sp) error = 'the time step must be positive'
    if (any(networks(1)%layout%has) .and. .not. (associated(applied%known_heating) .and. associated(applied%fluxes) .and. &
                                                 associated(applied%snow) .and. associated(applied%deficit))) then
      error = 'a bundle with parts needs every array of tendencies_type'
    end if
    if (allocated(error)) return
    first_step = .not. (associated(fields(var_dt_prev)%values) .and. associated(fields(var_dq_prev)%values))
    call member_weights(networks, weights)
    seen = fields
    seen(var_dt_known)%values => applied%known_heating

    do first = 1, size(applied%heating, 1), max_columns
      last = min(first + max_columns - 1, size(applied%heating, 1))
      n = last - first + 1
      if (networks(1)%layout%has(part_clear_sky)) then
        call clear_sky(networks(1)%layout, fields, first, last, applied%known_heating, applied%fluxes, work)
        applied%heating(first:last, :) = applied%known_heating(first:last, :)
      else
        applied%heating(first:last, :) = 0.0_sp
        if (associated(applied%fluxes)) applied%fluxes(first:last, :) = 0.0_sp
      end if
      applied%moistening(first:last, :) = 0.0_sp
      applied%out_of_range(first:last) = 0.0_sp
      do member = 1, size(networks)
        associate (network => networks(member), start => networks(member)%padding%margin + 1)
          if (first_step) then
            do j = 1, network%n_inputs
              work(:, j) = network%input_mean(j)
            end do
          end if
          call compute_features(network%layout, seen, first, last, work(start, 1))
          call evaluate_block(network, start, start + n - 1, padded_length(network%padding, n), work, &
                              applied%out_of_range(first:last))
          call add_outputs(network%layout, weights, work(start, 1), fields(var_q)%values, first, last, applied)
        end associate
      end do
      applied%out_of_range(first:last) = applied%out_of_range(first:last)/real(size(networks), sp)
      call keep_budgets(networks(1)%layout, fields, dt, first, last, applied)
    end do
  end subroutine coupler_step

  subroutine keep_budgets(layout, fields, dt, first, last, applied)
    type(layout_type), intent(in) :: layout
    type(column_field), intent(in) :: fields(n_input_variables)
    real(sp), intent(in) :: dt
    integer, intent(in) :: first, last
    type(tendencies_type), intent(in) :: applied
    real(sp), pointer, contiguous :: t(:, :), q(:, :), ps(:), lhflx(:)

    t => fields(var_t)%values
    q => fields(var_q)%values
    ps => fields(var_ps)%values(:, 1)
    lhflx => fields(var_lhflx)%values(:, 1)
    call limit_water(layout, layout%has(part_limit_heat), dt, first, last, ps, q, applied%heating, applied%moistening, &
                     applied%water_added, applied%limited)
    if (layout%has(part_condensation)) call condense(layout, dt, first, last, ps, t, q, applied%heating, applied%moistening)
    call diagnose_rain(layout, first, last, ps, lhflx, applied%moistening, applied%precipitation)
    if (layout%has(part_rain_deficit)) then
      applied%deficit(first:last) = 0.0_sp
      if (associated(fields(var_deficit)%values)) applied%deficit(first:last) = fields(var_deficit)%values(first:last, 1)
      call carry_deficit(layout, dt, first, last, ps, q, applied%heating, applied%moistening, applied%precipitation, &
                         applied%deficit)
    end if
    if (associated(applied%fluxes) .and. associated(fields(var_solin)%values)) then
      call bound_sunlight(fields(var_solin)%values(first:last, 1), applied%fluxes(first:last, 1), applied%fluxes(first:last, 2))
    end if
    if (layout%has(part_energy)) then
      applied%snow(first:last) = snowfall(applied%precipitation(first:last), t(first:last, size(t, 2)))
      call close_energy(layout, first, last, ps, fields(var_shflx)%values(:, 1), lhflx, applied%fluxes, applied%snow, &
                        applied%heating, applied%moistening)
    end if
  end subroutine keep_budgets

  subroutine check_fields(networks, fields, n_columns, error)
    type(network_type), intent(in) :: networks(:)
    type(column_field), intent(in) :: fields(n_input_variables)
    integer, intent(in) :: n_columns
    character(:), allocatable, intent(out) :: error
    logical :: needed(n_input_variables)
    integer :: i, n_levels

    needed = .false.
    do i = 1, size(networks)
      needed = needed .or. needed_variables(networks(i)%layout)
    end do
    needed([var_q, var_ps, var_lhflx]) = .true.
    needed([var_dt_prev, var_dq_prev]) = .false.
    do i = 1, n_input_variables
      n_levels = merge(size(networks(1)%layout%hyai) - 1, 1, variables(i)%is_profile)
      if (associated(fields(i)%values)) then
        if (size(fields(i)%values, 1) /= n_columns .or. size(fields(i)%values, 2) /= n_levels) then
          error = "the host's "//trim(variables(i)%name)//' has the wrong shape'
        end if
      else if (needed(i)) then
        error = 'the host did not supply '//trim(variables(i)%name)
      end if
    end do
  end subroutine check_fields

  ! One over the number of members that predict each level of each output.
  pure subroutine member_weights(networks, weights)
    type(network_type), intent(in) :: networks(:)
    real(sp), intent(out) :: weights(:, var_dt:)
    integer :: member, i

    weights = 0.0_sp
    do member = 1, size(networks)
      do i = 1, size(networks(member)%layout%outputs)
        associate (output => networks(member)%layout%outputs(i))
          if (output%variable > var_flns) cycle
          weights(output%first:output%last, output%variable) = weights(output%first:output%last, output%variable) + 1.0_sp
        end associate
      end do
    end do
    weights = 1.0_sp/max(weights, 1.0_sp)
  end subroutine member_weights

  subroutine add_outputs(layout, weights, outputs, humidity, first, last, applied)
    type(layout_type), intent(in) :: layout
    integer, intent(in) :: first, last
    real(sp), intent(in) :: weights(:, var_dt:)
    real(sp), intent(inout) :: outputs(first:first + block_size - 1, *)
    real(sp), contiguous, intent(in) :: humidity(:, :)
    type(tendencies_type), intent(in) :: applied
    real(sp), pointer, contiguous :: total(:)
    integer :: i, j, k

    j = 0
    do i = 1, size(layout%outputs)
      associate (output => layout%outputs(i))
        do k = output%first, output%last
          j = j + 1
          if (output%variable == var_dt) then
            total => applied%heating(first:last, k)
          else if (output%variable == var_dq) then
            total => applied%moistening(first:last, k)
          else if (output%variable <= var_flns .and. associated(applied%fluxes)) then
            total => applied%fluxes(first:last, output%variable - var_fsnt + 1)
          else
            cycle
          end if
          if (output%transform == transform_relative) then
            outputs(:last, j) = outputs(:last, j)*(humidity(first:last, k) + trace_humidity)
          end if
          total = total + weights(k, output%variable)*outputs(:last, j)
        end do
      end associate
    end do
  end subroutine add_outputs

  ! The first value that is not finite, or is a T outside 100-400 K or a U or V beyond 400 m/s. Zeros if there is none.
  pure subroutine find_blowup(variable, values, column, level)
    character(*), intent(in) :: variable
    real(sp), contiguous, intent(in) :: values(:, :)  ! (column, level)
    integer, intent(out) :: column, level
    real(sp) :: lowest, highest

    highest = merge(400.0_sp, huge(highest), variable == 'T' .or. variable == 'U' .or. variable == 'V')
    lowest = merge(100.0_sp, -highest, variable == 'T')
    do level = 1, size(values, 2)
      if (count(values(:, level) >= lowest) == size(values, 1) .and. count(values(:, level) > highest) == 0) cycle
      do column = 1, size(values, 1)
        if (.not. (values(column, level) >= lowest .and. values(column, level) <= highest)) return
      end do
    end do
    column = 0
    level = 0
  end subroutine find_blowup

end module hybrid_coupler
