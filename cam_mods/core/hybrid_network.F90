! A bundle made ready for inference: one matrix product and one pass over its result for each dense layer.
!
! A loaded network is never written to. Callers bring their own work array, so threads may share a network.
module hybrid_network
  use, intrinsic :: iso_fortran_env, only: sp => real32, dp => real64
  use hybrid_activations, only: activate, block_size, lanes
  use hybrid_blas, only: padding_type, check_blas, multiply, try_paddings, padded_length, max_columns
  use hybrid_bundle, only: bundle_type, read_bundle
  use hybrid_fkb, only: fkb_layer, dense, batchnorm, batchnorm_epsilon, beta, gamma, mean, variance
  use hybrid_known, only: clear_sky_work_size
  use hybrid_layout, only: layout_type
  implicit none
  private
  public :: network_type, load_network, work_size, evaluate_block, predict

  ! Without a recorded training range, inputs further than this from the mean count as outside it.
  real(sp), parameter :: assumed_range = 5.0_sp  ! in units of input_scale

  ! h <- activation(h weights + bias) - centre
  type :: stage_type
    real(sp), allocatable :: weights(:, :), bias(:), centre(:)
    integer :: activation
    real(sp) :: slope
  end type stage_type

  type :: network_type
    integer :: n_inputs = 0, n_outputs = 0, widest = 0
    real(sp), allocatable :: input_mean(:), input_gain(:), input_min(:), input_max(:)
    type(stage_type), allocatable :: stages(:)
    real(sp), allocatable :: output_gain(:), output_offset(:)
    type(layout_type), allocatable :: layout  ! absent for a foreign folder
    type(padding_type) :: padding
  end type network_type

contains

  subroutine load_network(folder, network, error)
    character(*), intent(in) :: folder
    type(network_type), intent(out) :: network
    character(:), allocatable, intent(out) :: error
    type(bundle_type) :: bundle
    integer :: i

    call check_blas(error)
    if (.not. allocated(error)) call read_bundle(folder, bundle, error)
    if (allocated(error)) return
    network%n_inputs = bundle%model%n_inputs
    network%n_outputs = bundle%model%n_outputs
    network%widest = max(network%n_inputs, maxval(bundle%model%layers%n_out))
    network%input_mean = bundle%input_mean
    network%input_gain = 1.0_sp/bundle%input_scale
    if (allocated(bundle%input_min)) then
      network%input_min = bundle%input_min
      network%input_max = bundle%input_max
    else
      network%input_min = bundle%input_mean - assumed_range*abs(bundle%input_scale)
      network%input_max = bundle%input_mean + assumed_range*abs(bundle%input_scale)
    end if
    call fold(bundle%model%layers, bundle%output_scale, network)
    call move_alloc(bundle%layout, network%layout)
    do i = 1, size(network%stages)
      call try_paddings(network%stages(i)%weights, network%padding)
    end do
  end subroutine load_network

  ! Batch normalisation is (h - mean)*gain + beta. Gain and beta go into the next layer's weights and bias, in double
  ! precision. A mean stays a subtraction, as for the inputs: folding it would cancel large terms in single precision.
  subroutine fold(layers, output_scale, network)
    type(fkb_layer), intent(in) :: layers(:)
    real(sp), intent(in) :: output_scale(:)
    type(network_type), intent(inout) :: network
    real(dp), allocatable :: gain(:), offset(:)  ! the true value is the stored one times gain plus offset
    real(dp), allocatable :: factor(:), shift(:)
    logical :: can_centre
    integer :: i, j, n

    allocate (network%stages(count(layers%role == dense)))
    allocate (gain(network%widest), source=1.0_dp)
    allocate (offset(network%widest), factor(network%widest), shift(network%widest), source=0.0_dp)
    can_centre = .false.
    n = 0
    do i = 1, size(layers)
      associate (layer => layers(i), n_in => layers(i)%n_in, n_out => layers(i)%n_out)
        if (layer%role == dense) then
          n = n + 1
          network%stages(n) = stage_type(layer%matrix, layer%bias, 0.0_sp*layer%bias, layer%activation, layer%number)
          do j = 1, n_out
            network%stages(n)%weights(:, j) = real(gain(:n_in)*real(layer%matrix(:, j), dp), sp)
            network%stages(n)%bias(j) = real(real(layer%bias(j), dp) + sum(offset(:n_in)*real(layer%matrix(:, j), dp)), sp)
          end do
          ! Subnormal weights change no result, but slow some processors a hundredfold.
          where (abs(network%stages(n)%weights) < tiny(1.0_sp)) network%stages(n)%weights = 0.0_sp
          gain = 1.0_dp
          offset = 0.0_dp
          can_centre = .true.
        else if (layer%role == batchnorm) then
          factor(:n_in) = real(layer%matrix(:, gamma), dp)/sqrt(real(layer%matrix(:, variance) + batchnorm_epsilon, dp))
          shift(:n_in) = merge(0.0_dp, real(layer%matrix(:, mean), dp), can_centre)
          if (can_centre) network%stages(n)%centre = layer%matrix(:, mean)
          gain(:n_in) = gain(:n_in)*factor(:n_in)
          offset(:n_in) = (offset(:n_in) - shift(:n_in))*factor(:n_in) + real(layer%matrix(:, beta), dp)
          can_centre = .false.
        end if
      end associate
    end do
    network%output_gain = real(gain(:network%n_outputs)/real(output_scale, dp), sp)
    network%output_offset = real(offset(:network%n_outputs)/real(output_scale, dp), sp)
  end subroutine fold

  ! The length of the work array that one thread needs for these networks.
  pure integer function work_size(networks)
    type(network_type), intent(in) :: networks(:)

    work_size = 2*block_size*maxval(networks%widest)
    if (allocated(networks(1)%layout)) work_size = max(work_size, clear_sky_work_size(networks(1)%layout))
  end function work_size

  ! Replaces the unnormalised inputs in work(first:last, :, 1) with physical outputs, and adds to `outside` each column's
  ! share of inputs that lie outside the training range.
  pure subroutine evaluate_block(network, first, last, n_padded, work, outside)
    type(network_type), intent(in) :: network
    integer, intent(in) :: first, last
    integer, intent(in) :: n_padded  ! the columns that BLAS sees: a multiple of `lanes` from `last` to block_size
    real(sp), intent(inout) :: work(block_size, network%widest, 2)
    real(sp), intent(inout) :: outside(first:last)
    integer :: n_outside(block_size), i, j, start, current
    real(sp) :: x

    n_outside = 0
    do j = 1, network%n_inputs
      work(:first - 1, j, 1) = network%input_mean(j)
      work(last + 1:n_padded, j, 1) = network%input_mean(j)
      do start = 0, n_padded - 1, lanes
        do i = start + 1, start + lanes
          x = work(i, j, 1)
          n_outside(i) = n_outside(i) + merge(0, 1, x >= network%input_min(j)) + merge(1, 0, x > network%input_max(j))
          work(i, j, 1) = (x - network%input_mean(j))*network%input_gain(j)
        end do
      end do
    end do
    outside = outside + real(n_outside(first:last), sp)/real(network%n_inputs, sp)

    current = 1
    do i = 1, size(network%stages)
      associate (stage => network%stages(i))
        call multiply(n_padded, work(1, 1, current), stage%weights, work(1, 1, 3 - current))
        current = 3 - current
        call activate(stage%activation, stage%slope, size(stage%bias), stage%bias, stage%centre, n_padded, &
                      work(1, 1, current))
      end associate
    end do

    do j = 1, network%n_outputs
      do i = first, last
        work(i, j, 1) = work(i, j, current)*network%output_gain(j) + network%output_offset(j)
      end do
    end do
  end subroutine evaluate_block

  ! The mean output of networks that have the same inputs and outputs. Blocks are padded as in a coupled step.
  pure subroutine predict(networks, inputs, outputs, out_of_range, work)
    type(network_type), intent(in) :: networks(:)
    real(sp), contiguous, intent(in) :: inputs(:, :)      ! (input, sample), unnormalised
    real(sp), contiguous, intent(out) :: outputs(:, :)    ! (output, sample), physical
    real(sp), contiguous, intent(out) :: out_of_range(:)  ! each sample's share of inputs outside the training range
    real(sp), intent(out) :: work(block_size, *)          ! of length work_size(networks)
    integer :: first, last, n, member, margin, i

    do first = 1, size(inputs, 2), max_columns
      last = min(first + max_columns - 1, size(inputs, 2))
      n = last - first + 1
      outputs(:, first:last) = 0.0_sp
      out_of_range(first:last) = 0.0_sp
      do member = 1, size(networks)
        margin = networks(member)%padding%margin
        do i = 1, n
          work(margin + i, :size(inputs, 1)) = inputs(:, first + i - 1)
        end do
        call evaluate_block(networks(member), margin + 1, margin + n, padded_length(networks(member)%padding, n), work, &
                            out_of_range(first:last))
        do i = 1, n
          outputs(:, first + i - 1) = outputs(:, first + i - 1) + work(margin + i, :size(outputs, 1))
        end do
      end do
      outputs(:, first:last) = outputs(:, first:last)/real(size(networks), sp)
      out_of_range(first:last) = out_of_range(first:last)/real(size(networks), sp)
    end do
  end subroutine predict

end module hybrid_network
