! Reading text files word by word, with errors that name the file and line.
!
! Throughout the core, a routine that can fail has an `error` argument, which it allocates only on failure.
module hybrid_text
  use, intrinsic :: iso_fortran_env, only: sp => real32, dp => real64, int64
  implicit none
  private
  public :: scanner, read_file, decimal, lower_case

  integer(int64), parameter :: max_file_bytes = 1000000000_int64
  character, parameter :: line_feed = achar(10), carriage_return = achar(13)

  ! Words are separated by blanks, tabs, commas, semicolons and line ends; # and ! start a comment.
  type :: scanner
    character(:), allocatable :: path, text
    integer :: position = 1        ! of the first character not yet read
    integer :: line = 1            ! of that character
    integer :: word_line = 1       ! of the last word read
    integer :: first = 1, last = 0 ! where that word lies in the text
    integer :: repeats = 0         ! values still owed by a word such as 3*0.5
    real(sp) :: value = 0.0_sp     ! of the last number read
    integer :: width = 0           ! of every number in the last row, unsigned; see follow_width
  contains
    procedure :: load, next_word, word, at_end, at_line_end, read_row, words_left, place
  end type scanner

contains

  ! The whole file, without a byte-order mark.
  subroutine read_file(path, text, error)
    character(*), intent(in) :: path
    character(:), allocatable, intent(out) :: text, error
    character(256) :: reason
    integer(int64) :: bytes
    integer :: unit, status
    logical :: exists

    inquire (file=path, exist=exists, size=bytes)
    if (.not. exists) then
      error = path//': no such file'
    else if (bytes > max_file_bytes) then
      error = path//': the file is larger than the limit of 1 GB'
    end if
    if (allocated(error)) return
    allocate (character(max(bytes, 0_int64)) :: text)
    open (newunit=unit, file=path, access='stream', action='read', status='old', iostat=status, iomsg=reason)
    if (status == 0) then
      read (unit, iostat=status, iomsg=reason) text
      close (unit)
    end if
    if (status /= 0) then
      error = path//': '//trim(reason)
    else if (index(text(:min(len(text), 64)), achar(0)) > 0) then
      error = path//': not plain text; save it as ASCII or UTF-8'
    else if (len(text) >= 3) then
      if (text(:3) == char(239)//char(187)//char(191)) text(:3) = ''
    end if
  end subroutine read_file

  subroutine load(self, path, error)
    class(scanner), intent(out) :: self
    character(*), intent(in) :: path
    character(:), allocatable, intent(out) :: error

    self%path = path
    call read_file(path, self%text, error)
  end subroutine load

  ! Moves to the next word and on to the start of the one after, so that the ends of lines and files can be seen.
  subroutine next_word(self)
    class(scanner), intent(inout) :: self
    integer :: i

    call skip_separators(self)
    do i = self%position, len(self%text)
      if (ends_word(self%text(i:i))) exit
    end do
    self%first = self%position
    self%last = i - 1
    if (self%last >= self%first) self%word_line = self%line
    self%position = i
    call skip_separators(self)
  end subroutine next_word

  pure logical function ends_word(c)
    character, intent(in) :: c

    select case (iachar(c))
    case (9, 10, 13, iachar(' '), iachar(','), iachar(';'), iachar('#'), iachar('!'))
      ends_word = .true.
    case default
      ends_word = .false.
    end select
  end function ends_word

  subroutine skip_separators(self)
    class(scanner), intent(inout) :: self
    logical :: in_comment
    character :: c
    integer :: i

    in_comment = .false.
    do i = self%position, len(self%text)
      c = self%text(i:i)
      if (c == line_feed .or. c == carriage_return) then
        in_comment = .false.
        if (self%text(i:min(i + 1, len(self%text))) /= carriage_return//line_feed) self%line = self%line + 1
      else if (c == '#' .or. c == '!') then
        in_comment = .true.
      else if (.not. (in_comment .or. ends_word(c))) then
        exit
      end if
    end do
    self%position = i
  end subroutine skip_separators

  ! The last word read, without quotes and cut to a length that suits a message.
  function word(self)
    class(scanner), intent(in) :: self
    character(:), allocatable :: word
    integer :: n

    word = self%text(self%first:min(self%last, self%first + 39))
    n = len(word)
    if (n < 2) return
    if (scan(word(1:1), '"''') == 1 .and. word(n:n) == word(1:1)) word = word(2:n - 1)
  end function word

  pure logical function at_end(self)
    class(scanner), intent(in) :: self

    at_end = self%repeats == 0 .and. self%position > len(self%text)
  end function at_end

  pure logical function at_line_end(self)
    class(scanner), intent(in) :: self

    at_line_end = self%at_end() .or. (self%repeats == 0 .and. self%line > self%word_line)
  end function at_line_end

  ! The start of a message about the last word read.
  function place(self)
    class(scanner), intent(in) :: self
    character(:), allocatable :: place

    place = self%path//', line '//decimal(self%word_line)//': '
  end function place

  ! How many words remain in the file, or on the next line that has any.
  integer function words_left(self, one_line)
    class(scanner), intent(inout) :: self
    logical, intent(in) :: one_line
    integer :: saved(3), star

    saved = [self%position, self%line, self%word_line]
    words_left = 0
    do while (.not. self%at_end())
      call self%next_word()
      words_left = min(words_left + repeat_count(self%text(self%first:self%last), star), 1000000000)
      if (one_line .and. self%at_line_end()) exit
    end do
    self%position = saved(1)
    self%line = saved(2)
    self%word_line = saved(3)
  end function words_left

  ! Reads n finite numbers, which may run over several lines but must end one.
  subroutine read_row(self, what, n, values, error)
    class(scanner), intent(inout) :: self
    character(*), intent(in) :: what  ! for messages, such as 'biases of dense layer 2'
    integer, intent(in) :: n
    real(sp), intent(out) :: values(n)
    character(:), allocatable, intent(out) :: error
    integer :: i, star, first_line
    logical :: valid, is_cut

    first_line = self%word_line
    do i = 1, n
      if (self%repeats == 0) then
        call self%next_word()
        if (self%last < self%first) then
          error = self%place()//'the file ends after '//decimal(i - 1)//' of the '//decimal(n)//' '//what
          return
        end if
        if (i == 1) first_line = self%word_line
        self%repeats = repeat_count(self%text(self%first:self%last), star)
        call parse_number(self%text(self%first + star:self%last), self%value, valid)
        if (.not. valid) then
          error = self%place()//"'"//self%word()//"' in the "//what//' is not a finite 32-bit number'
          return
        end if
      end if
      call follow_width(self, starts_row=i == 1 .and. (n > 1 .or. self%width == 0), is_cut=is_cut)
      if (is_cut) then
        error = self%place()//"the file is cut short inside its last number, '"//self%word()// &
                "'; if that number is whole, end its line"
        return
      end if
      values(i) = self%value
      self%repeats = self%repeats - 1
    end do
    if (self%at_line_end()) return
    error = self%place()//'surplus values after the '//decimal(n)//' '//what
    if (first_line < self%word_line) error = error//', or too few from line '//decimal(first_line)//' on'
  end subroutine read_row

  ! Programs write every number of a row alike, as in -1.23456789e-05. A shorter one that ends the file was cut.
  pure subroutine follow_width(self, starts_row, is_cut)
    type(scanner), intent(inout) :: self
    logical, intent(in) :: starts_row
    logical, intent(out) :: is_cut
    integer, parameter :: least_width = 13  ! FKB's %.7e
    integer :: width

    width = self%last - self%first + merge(0, 1, self%text(self%first:self%first) == '-')
    is_cut = self%last == len(self%text) .and. .not. starts_row .and. width < self%width
    if (starts_row) self%width = merge(width, 0, width >= least_width)
    if (width /= self%width) then
      self%width = 0
    else if (self%text(self%last - 3:self%last - 3) /= 'e') then
      self%width = 0
    end if
  end subroutine follow_width

  ! The r of Fortran's r*value, and the position of its star; 1 and 0 for any other word.
  integer function repeat_count(text, star)
    character(*), intent(in) :: text
    integer, intent(out) :: star
    integer :: digit

    repeat_count = 0
    do star = 1, min(len(text), 9)
      if (text(star:star) == '*' .and. repeat_count > 0) return
      digit = iachar(text(star:star)) - iachar('0')
      if (digit < 0 .or. digit > 9) exit
      repeat_count = 10*repeat_count + digit
    end do
    repeat_count = 1
    star = 0
  end function repeat_count

  ! Any spelling that Fortran reads as a real: 5, -.5, 5., 5e-1, 5D-1, 5-1. A READ statement is ten times slower.
  pure subroutine parse_number(text, value, valid)
    character(*), intent(in) :: text
    real(sp), intent(out) :: value
    logical, intent(out) :: valid
    integer :: i, digit, digits, power, exponent, start
    real(dp), parameter :: powers_of_ten(-70:40) = [(10.0_dp**i, i=-70, 40)]
    integer(int64) :: mantissa
    logical :: fraction, negative
    real(dp) :: magnitude

    value = 0.0_sp
    valid = .false.
    if (len(text) == 0) return
    start = merge(2, 1, text(1:1) == '-' .or. text(1:1) == '+')
    mantissa = 0
    digits = 0
    power = 0
    fraction = .false.
    do i = start, len(text)
      digit = iachar(text(i:i)) - iachar('0')
      if (digit >= 0 .and. digit <= 9) then
        digits = digits + 1
        if (fraction) power = power - 1
        if (mantissa < 10_int64**17) then
          mantissa = 10*mantissa + digit
        else
          power = power + 1
        end if
      else if (text(i:i) == '.' .and. .not. fraction) then
        fraction = .true.
      else
        exit
      end if
    end do
    if (digits == 0) return

    if (i <= len(text)) then
      if (index('eEdDqQ+-', text(i:i)) == 0) return
      if (text(i:i) > '9') i = i + 1
      if (i > len(text)) return
      negative = text(i:i) == '-'
      start = merge(i + 1, i, negative .or. text(i:i) == '+')
      if (start > len(text)) return
      exponent = 0
      do i = start, len(text)
        digit = iachar(text(i:i)) - iachar('0')
        if (digit < 0 .or. digit > 9) return
        exponent = min(10*exponent + digit, 100000000)
      end do
      power = power + merge(-exponent, exponent, negative)
    end if

    magnitude = real(mantissa, dp)*powers_of_ten(max(-70, min(power, 40)))
    valid = magnitude < real(huge(value), dp)*(1.0_dp + 2.0_dp**(-25))  ! what rounds to a finite number
    if (valid) value = real(merge(-magnitude, magnitude, text(1:1) == '-'), sp)
  end subroutine parse_number

  pure function decimal(number)
    integer, intent(in) :: number
    character(:), allocatable :: decimal
    character(12) :: buffer

    write (buffer, '(i0)') number
    decimal = trim(buffer)
  end function decimal

  elemental function lower_case(text)
    character(*), intent(in) :: text
    character(len(text)) :: lower_case
    integer :: i

    lower_case = text
    do i = 1, len(text)
      if (lge(text(i:i), 'A') .and. lle(text(i:i), 'Z')) lower_case(i:i) = achar(iachar(text(i:i)) + 32)
    end do
  end function lower_case

end module hybrid_text
