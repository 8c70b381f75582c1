-- Mirrors engine/src/algorithm/window.rs, which gives the reasons.

local exact = require("exact")
local add, sub, div = exact.add, exact.sub, exact.div
local mul_div, mul_div_ceil = exact.mul_div, exact.mul_div_ceil
local min, max = math.min, math.max

local SLIDING_WINDOW = 4

---@param bucket Bucket
---@param terms Terms
---@param ahead number
---@return number
local function end_of(bucket, terms, ahead)
  return bucket.ends + ahead * terms.next_length
end

---@param bucket Bucket
---@param terms Terms
---@param instant number
---@return number
local function windows_until(bucket, terms, instant)
  return instant < bucket.ends and 0 or 1 + div(instant - bucket.ends, terms.next_length)
end

---@param bucket Bucket
---@param terms Terms
---@param windows number
---@return number
local function spill(bucket, terms, windows)
  return sub(bucket.used, windows * terms.count)
end

---@param bucket Bucket
---@param terms Terms
---@return number
local function tail(bucket, terms)
  return bucket.used <= terms.count and 0 or (div(bucket.used - 1, terms.count))
end

---@param bucket Bucket
---@param terms Terms
---@param windows number
local function roll(bucket, terms, windows)
  if windows > 0 then
    local last = min(spill(bucket, terms, windows - 1), terms.count)
    bucket.previous = terms.algorithm == SLIDING_WINDOW and last or 0
    bucket.used = spill(bucket, terms, windows)
    bucket.has_queue = bucket.has_queue and bucket.used > terms.count
  end
  bucket.ends = terms.window_end
end

---@param bucket Bucket
---@param terms Terms
---@param since number
local function reframe(bucket, terms, since)
  bucket.used = min(bucket.used, terms.count)
  bucket.previous = min(bucket.previous, terms.count)
  bucket.has_queue = false
  roll(bucket, terms, (div(sub(terms.window_end, since + 1), terms.length)))
end

---@param bucket Bucket
---@param terms Terms
---@return number
local function level(bucket, terms)
  if bucket.previous == 0 then
    return bucket.used
  end
  return add(bucket.used, (mul_div(bucket.previous, sub(bucket.ends, terms.now), 0, terms.period)))
end

---@type Meter
return {
  format = "dddB",
  can_reserve = true,
  is_window = true,
  level = level,

  fields = function(bucket)
    return bucket.used, bucket.previous, bucket.ends, bucket.has_queue and 1 or 0
  end,

  decode = function(bucket, record, position)
    local used, previous, ends, has_queue = struct.unpack("<dddB", record, position)
    bucket.used, bucket.previous, bucket.ends = used, previous, ends
    bucket.has_queue = has_queue == 1
  end,

  clear = function(bucket, terms)
    bucket.used, bucket.previous, bucket.ends, bucket.has_queue = 0, 0, terms.window_end, false
  end,

  advance = function(bucket, terms, since)
    if terms.now >= bucket.ends then
      roll(bucket, terms, 1 + div(terms.now - bucket.ends, terms.length))
    elseif not terms.on_calendar and bucket.ends - terms.now > terms.period then
      reframe(bucket, terms, since)
    end
  end,

  refit = function(bucket, terms, since)
    local fits = max(bucket.used, bucket.previous) <= terms.count
    reframe(bucket, terms, since)
    return fits
  end,

  wait = function(bucket, terms, need)
    local room = sub(terms.count, need)
    if level(bucket, terms) <= room then
      return 0
    end
    local ahead = mul_div_ceil(sub(bucket.used, room), 1, 0, terms.count)
    if terms.algorithm ~= SLIDING_WINDOW then
      return sub(end_of(bucket, terms, sub(ahead, 1)), terms.now)
    end
    local previous = bucket.previous
    if ahead > 0 then
      previous = min(spill(bucket, terms, ahead - 1), terms.count)
    end
    local spare = sub(room, spill(bucket, terms, ahead))
    local left = sub(mul_div_ceil(spare + 1, terms.period, 0, previous), 1)
    return sub(end_of(bucket, terms, ahead) - min(left, terms.period), terms.now)
  end,

  charge = function(bucket, terms, amount, turn)
    local ahead, before = windows_until(bucket, terms, turn), bucket.used
    if ahead > 0 then
      bucket.used, bucket.has_queue = max(bucket.used, ahead * terms.count), true
    end
    bucket.used = add(bucket.used, amount)
    if terms.on_calendar then
      bucket.used = max(min(bucket.used, terms.count * 2), before)
    end
    return turn
  end,

  give_back = function(bucket, terms, amount, mark)
    local age = div(sub(sub(bucket.ends, mark), 1), terms.length)
    local is_behind_queue = bucket.has_queue
      and windows_until(bucket, terms, mark) < tail(bucket, terms)
    if age == 0 and not is_behind_queue then
      bucket.used = sub(bucket.used, amount)
    elseif age == 1 then
      bucket.previous = sub(bucket.previous, amount)
    end
  end,

  lasts = function(bucket, terms)
    if bucket.used == 0 then
      return bucket.previous == 0 and 0 or sub(bucket.ends, terms.now)
    end
    local ahead = tail(bucket, terms) + (terms.algorithm == SLIDING_WINDOW and 1 or 0)
    return sub(end_of(bucket, terms, ahead), terms.now)
  end,
}
