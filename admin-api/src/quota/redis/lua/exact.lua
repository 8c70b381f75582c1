-- Exact arithmetic on whole numbers up to 2^53, although Lua has only doubles.
-- A result past 2^53 may be rounded, but never to less than 2^53, and callers cap it there.

local MAX_COUNT = 2 ^ 53
-- Below this, `%` and `/` cannot round across a whole number.
local SMALL = 2 ^ 52

---@param amount number
---@param more number
---@return number
local function add(amount, more)
  local sum = amount + more
  return sum < MAX_COUNT and sum or MAX_COUNT
end

---Subtracts, and stops at zero.
---@param amount number
---@param less number
---@return number
local function sub(amount, less)
  return amount > less and amount - less or 0
end

---@param amount number
---@param divisor number
---@return number quotient
---@return number remainder
local function div(amount, divisor)
  local remainder = amount < SMALL and amount % divisor or math.fmod(amount, divisor)
  return (amount - remainder) / divisor, remainder
end

---The quotient and remainder of `(a × b + plus) / divisor`. A divisor of 0 counts as 1.
---@param a number
---@param b number
---@param plus number
---@param divisor number
---@return number quotient
---@return number remainder
local function mul_div(a, b, plus, divisor)
  if divisor < 1 then
    divisor = 1
  end
  local total = a * b + plus
  if total < SMALL then
    local remainder = total % divisor
    return (total - remainder) / divisor, remainder
  end

  -- Long multiplication, a bit of `b` at a time, with every term split by the divisor.
  if b > a then
    a, b = b, a
  end
  local quotient, remainder = div(plus, divisor)
  local term, term_remainder = div(a, divisor)
  while b > 0 do
    local bit = b % 2
    local gap = divisor - term_remainder
    if bit == 1 and remainder >= gap then
      quotient, remainder = quotient + term + 1, remainder - gap
    elseif bit == 1 then
      quotient, remainder = quotient + term, remainder + term_remainder
    end
    if term_remainder >= gap then
      term, term_remainder = term * 2 + 1, term_remainder - gap
    else
      term, term_remainder = term * 2, term_remainder * 2
    end
    b = (b - bit) / 2
  end
  return quotient, remainder
end

---`(a × b + plus) / divisor`, rounded up.
---@param a number
---@param b number
---@param plus number
---@param divisor number
---@return number
local function mul_div_ceil(a, b, plus, divisor)
  local quotient, remainder = mul_div(a, b, plus, divisor)
  return remainder > 0 and quotient + 1 or quotient
end

return {
  MAX_COUNT = MAX_COUNT,
  LONGEST = 3650 * 86400 * 1e6,
  add = add,
  sub = sub,
  div = div,
  mul_div = mul_div,
  mul_div_ceil = mul_div_ceil,
}
