-- Mirrors engine/src/algorithm/tokens.rs, which gives the reasons.

local exact = require("exact")
local add, sub, mul_div, mul_div_ceil = exact.add, exact.sub, exact.mul_div, exact.mul_div_ceil
local LONGEST = exact.LONGEST

---@param bucket Bucket
---@param terms Terms
---@param tokens number
---@return number
local function refill_time(bucket, terms, tokens)
  if tokens <= 0 then
    return 0
  end
  local time = mul_div_ceil(tokens - 1, terms.period, sub(terms.period, bucket.carry), terms.count)
  return time < LONGEST and time or LONGEST
end

---@param bucket Bucket
---@param tokens number
local function release(bucket, tokens)
  if tokens < bucket.used then
    bucket.used = bucket.used - tokens
  else
    bucket.used, bucket.carry = 0, 0
  end
end

---@param bucket Bucket
---@param terms Terms
---@param since number
local function advance(bucket, terms, since)
  local carry = bucket.carry < terms.period and bucket.carry or 0
  local refilled, new_carry = mul_div(terms.now - since, terms.count, carry, terms.period)
  bucket.carry = new_carry
  release(bucket, refilled)
end

---@type Meter
return {
  format = "dd",
  can_reserve = true,
  is_window = false,
  advance = advance,

  fields = function(bucket)
    return bucket.used, bucket.carry
  end,

  decode = function(bucket, record, position)
    bucket.used, bucket.carry = struct.unpack("<dd", record, position)
  end,

  clear = function(bucket)
    bucket.used, bucket.carry = 0, 0
  end,

  refit = function(bucket, terms, since, expires)
    local fits = bucket.used <= terms.capacity
    local at_old_rate = mul_div_ceil(bucket.used, sub(expires, terms.now), 0, sub(expires, since))
    bucket.used = math.min(bucket.used, terms.capacity)
    advance(bucket, terms, since)
    if fits and at_old_rate < bucket.used then
      bucket.used, bucket.carry = at_old_rate, 0
    end
    return fits
  end,

  level = function(bucket)
    return bucket.used
  end,

  wait = function(bucket, terms, need)
    return refill_time(bucket, terms, bucket.used - (terms.capacity - need))
  end,

  charge = function(bucket, terms, amount)
    bucket.used = add(bucket.used, amount)
    return terms.now + refill_time(bucket, terms, bucket.used)
  end,

  give_back = function(bucket, terms, amount, mark)
    local not_refilled = mul_div_ceil(sub(mark, terms.now), terms.count, 0, terms.period)
    release(bucket, math.min(amount, not_refilled))
  end,

  lasts = function(bucket, terms)
    return refill_time(bucket, terms, bucket.used)
  end,
}
