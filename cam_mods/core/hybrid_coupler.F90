! One step of network physics for a host's columns: tendencies, the water limit, diagnostics and the blow-up check.
module hybrid_coupler
  use, intrinsic :: iso_fortran_env, only: sp => real32, dp => real64
  use hybrid_activations, only: block_size
  use hybrid_blas, only: max_columns, padded_length
  use hybrid_features, only: column_field, compute_features, gravity, latent_heat
  use hybrid_layout, only: layout_type, needed_variables, same_grid, variables, n_input_variables, &
                           var_dq, var_dq_prev, var_dt, var_dt_prev, var_lhflx, var_ps, var_q
  use hybrid_network, only: network_type, evaluate_block
  use hybrid_text, only: decimal
  implicit none
  private
  public :: tendencies_type, check_member, coupler_step, find_blowup

  real(sp), parameter :: minimum_humidity = 1.0e-12_sp  ! kg/kg, CAM's floor
  real(sp), parameter :: rounding_margin = 1.0e-6_sp    ! covers the host's rounding of q + dt*dq

  ! The host's arrays for the results.
  type :: tendencies_type
    real(sp), pointer, contiguous :: heating(:, :) => null()     ! (column, level), K/s
    real(sp), pointer, contiguous :: moistening(:, :) => null()  ! (column, level), kg/kg/s, after the water limit
    real(sp), pointer, contiguous :: water_added(:) => null()    ! by the limit, kg/m2/s
    real(sp), pointer, contiguous :: precipitation(:) => null()  ! kg/m2/s; negative if the network makes water
    real(sp), pointer, contiguous :: out_of_range(:) => null()   ! share of inputs outside the training range
    real(sp), pointer, contiguous :: limited(:) => null()        ! share of levels on which the water limit acted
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
      end if
    end associate
  end subroutine check_member

  ! Each tendency is the mean over the members that predict it on that level.
  ! Previous tendencies that the host leaves out take their training means.
  ! A column's result does not depend on its neighbours, and so not on the number of ranks.
  subroutine coupler_step(networks, fields, dt, applied, work, error)
    type(network_type), intent(in) :: networks(:)  ! each passed by check_member
    type(column_field), intent(in) :: fields(n_input_variables)
    real(sp), intent(in) :: dt                     ! s
    type(tendencies_type), intent(in) :: applied
    real(sp), intent(out) :: work(block_size, *)   ! of length work_size(networks)
    character(:), allocatable, intent(out) :: error
    integer :: first, last, n, member, j
    real(sp) :: weights(size(applied%heating, 2), var_dt:var_dq)
    logical :: first_step

    call check_fields(networks, fields, size(applied%heating, 1), error)
    if (.not. dt > 0.0_sp) error = 'the time step must be positive'
    if (allocated(error)) return
    first_step = .not. (associated(fields(var_dt_prev)%values) .and. associated(fields(var_dq_prev)%values))
    call member_weights(networks, weights)

    do first = 1, size(applied%heating, 1), max_columns
      last = min(first + max_columns - 1, size(applied%heating, 1))
      n = last - first + 1
      applied%heating(first:last, :) = 0.0_sp
      applied%moistening(first:last, :) = 0.0_sp
      applied%out_of_range(first:last) = 0.0_sp
      do member = 1, size(networks)
        associate (network => networks(member), start => networks(member)%padding%margin + 1)
          if (first_step) then
            do j = 1, network%n_inputs
              work(:, j) = network%input_mean(j)
            end do
          end if
          call compute_features(network%layout, fields, first, last, work(start, 1))
          call evaluate_block(network, start, start + n - 1, padded_length(network%padding, n), work, &
                              applied%out_of_range(first:last))
          call add_outputs(network%layout, var_dt, weights(:, var_dt), work(start, 1), first, last, applied%heating)
          call add_outputs(network%layout, var_dq, weights(:, var_dq), work(start, 1), first, last, applied%moistening)
        end associate
      end do
      applied%out_of_range(first:last) = applied%out_of_range(first:last)/real(size(networks), sp)
      call close_water_budget(networks(1)%layout, dt, first, last, fields(var_q)%values, &
                              fields(var_ps)%values(first:last, 1), fields(var_lhflx)%values(first:last, 1), &
                              applied%moistening, applied%water_added, applied%precipitation, applied%limited)
    end do
  end subroutine coupler_step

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

  ! One over the number of members that predict each level of DT and DQ.
  pure subroutine member_weights(networks, weights)
    type(network_type), intent(in) :: networks(:)
    real(sp), intent(out) :: weights(:, var_dt:)
    integer :: member, i

    weights = 0.0_sp
    do member = 1, size(networks)
      do i = 1, size(networks(member)%layout%outputs)
        associate (output => networks(member)%layout%outputs(i))
          if (output%variable /= var_dt .and. output%variable /= var_dq) cycle
          weights(output%first:output%last, output%variable) = weights(output%first:output%last, output%variable) + 1.0_sp
        end associate
      end do
    end do
    weights = 1.0_sp/max(weights, 1.0_sp)
  end subroutine member_weights

  pure subroutine add_outputs(layout, variable, weights, outputs, first, last, total)
    type(layout_type), intent(in) :: layout
    integer, intent(in) :: variable, first, last
    real(sp), intent(in) :: weights(:), outputs(block_size, *)
    real(sp), contiguous, intent(inout) :: total(:, :)
    integer :: i, j, k

    j = 0
    do i = 1, size(layout%outputs)
      do k = layout%outputs(i)%first, layout%outputs(i)%last
        j = j + 1
        if (layout%outputs(i)%variable /= variable) cycle
        total(first:last, k) = total(first:last, k) + weights(k)*outputs(:last - first + 1, j)
      end do
    end do
  end subroutine add_outputs

  ! Limits drying to the water that a level holds. The network stands for the surface flux too, so
  ! precipitation = evaporation - sum(moistening dp/g).
  pure subroutine close_water_budget(layout, dt, first, last, humidity, surface_pressure, latent_heat_flux, &
                                     moistening, water_added, precipitation, limited_share)
    type(layout_type), intent(in) :: layout
    real(sp), intent(in) :: dt
    integer, intent(in) :: first, last
    real(sp), contiguous, intent(in) :: humidity(:, :)
    real(sp), intent(in) :: surface_pressure(first:last), latent_heat_flux(first:last)
    real(sp), contiguous, intent(inout) :: moistening(:, :), water_added(:), precipitation(:), limited_share(:)
    real(sp) :: a, b, mass, lowest, limited, one_level
    integer :: i, k

    one_level = 1.0_sp/real(size(humidity, 2), sp)
    limited_share(first:last) = 0.0_sp
    water_added(first:last) = 0.0_sp
    precipitation(first:last) = latent_heat_flux(first:last)/real(latent_heat, sp)
    do k = 1, size(humidity, 2)
      a = real(layout%p0*(layout%hyai(k + 1) - layout%hyai(k)), sp)/real(gravity, sp)
      b = real(layout%hybi(k + 1) - layout%hybi(k), sp)/real(gravity, sp)
      do i = first, last
        mass = a + b*surface_pressure(i)
        lowest = (minimum_humidity - humidity(i, k) + rounding_margin*(abs(humidity(i, k)) + minimum_humidity))/dt
        ! A prediction that is not finite passes, for the blow-up check to find.
        limited = merge(lowest, moistening(i, k), moistening(i, k) < lowest) + 0.0_sp*moistening(i, k)
        limited_share(i) = limited_share(i) + merge(one_level, 0.0_sp, moistening(i, k) < lowest)
        water_added(i) = water_added(i) + mass*(limited - moistening(i, k))
        precipitation(i) = precipitation(i) - mass*limited
        moistening(i, k) = limited
      end do
    end do
  end subroutine close_water_budget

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
