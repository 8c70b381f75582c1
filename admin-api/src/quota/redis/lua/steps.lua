-- Mirrors engine/src/algorithm/mod.rs, which gives the reasons.

local exact = require("exact")
local add, sub, LONGEST = exact.add, exact.sub, exact.LONGEST
local min, max = math.min, math.max

local GRANTED, NOT_YET, BANNED, NEVER = 0, 1, 2, 3

-- Algorithm, edition, last change, expiry, start of the ban, unsettled amount.
local RECORD_HEAD = "<BHdddd"

local steps = { RECORD_HEAD = RECORD_HEAD }

---Loads a stored record into `bucket` and brings it up to the present.
---@param bucket Bucket
---@param terms Terms
---@param record string|false
---@param now number
---@param may_refit boolean
---@return boolean refitted
function steps.open(bucket, terms, record, now, may_refit)
  local meter = terms.meter
  local algorithm, edition, stamp, expires, banned_at, unsettled, position
  if record then
    algorithm, edition, stamp, expires, banned_at, unsettled, position =
      struct.unpack(RECORD_HEAD, record)
  end
  if not record or algorithm ~= terms.algorithm or expires <= now then
    terms.now, bucket.edition = now, terms.edition
    bucket.banned_at, bucket.unsettled, bucket.ban_left, bucket.forgotten_in = 0, 0, 0, LONGEST
    meter.clear(bucket, terms)
    return false
  end

  local is_backdated = not may_refit and meter.can_reserve and edition ~= terms.edition
  now = (is_backdated or stamp > now) and stamp or now
  terms.now = now
  meter.decode(bucket, record, position)
  local refitted = false
  if may_refit and edition ~= terms.edition then
    refitted, edition = meter.refit(bucket, terms, stamp, expires), terms.edition
  elseif not is_backdated then
    meter.advance(bucket, terms, stamp)
  end
  bucket.edition = edition
  bucket.forgotten_in = refitted and LONGEST or sub(expires, now)
  bucket.unsettled = unsettled > 0 and min(unsettled, meter.level(bucket, terms)) or 0
  bucket.ban_left = banned_at > 0 and min(sub(banned_at + terms.ban, now), bucket.forgotten_in) or 0
  bucket.banned_at = (bucket.ban_left > 0 or edition ~= terms.edition) and banned_at or 0
  return refitted
end

---@param bucket Bucket
---@param terms Terms
---@param cost number
---@param max_delay number
---@return integer verdict
---@return number wait
local function peek(bucket, terms, cost, max_delay)
  local need = cost > 1 and cost or 1
  if need > terms.capacity then
    return NEVER, 0
  end
  local wait = terms.meter.wait(bucket, terms, need)
  if wait > bucket.forgotten_in then
    wait = bucket.forgotten_in
  end
  local too_long_by = terms.meter.can_reserve and wait - max_delay or wait
  if bucket.ban_left > 0 then
    return BANNED, max(too_long_by, bucket.ban_left)
  elseif too_long_by > 0 then
    return NOT_YET, too_long_by
  end
  return GRANTED, wait
end
steps.peek = peek

---@param bucket Bucket
---@param terms Terms
---@param cost number
---@param max_delay number
---@param want number
---@param divisor number
---@param holder number
---@param unsettled boolean
---@return boolean changed
---@return integer verdict
---@return number wait
---@return number mark
---@return number leased
function steps.take(bucket, terms, cost, max_delay, want, divisor, holder, unsettled)
  local meter = terms.meter
  local verdict, wait = peek(bucket, terms, cost, max_delay)
  if verdict == GRANTED then
    local leased = 0
    if want > 0 and wait == 0 then
      local spare = sub(terms.capacity, meter.level(bucket, terms) + cost)
      leased = min(want, (exact.div(spare, divisor)))
    end
    local mark = meter.charge(bucket, terms, cost + leased, terms.now + wait, holder)
    if unsettled then
      bucket.unsettled = add(bucket.unsettled, cost)
    end
    return true, verdict, wait, mark, leased
  end
  if verdict == NOT_YET and terms.ban > 0 then
    local settled = sub(meter.level(bucket, terms), bucket.unsettled)
    if settled > terms.capacity - max(cost, 1) then
      bucket.banned_at, bucket.ban_left = terms.now, terms.ban
      return true, BANNED, max(wait, terms.ban), 0, 0
    end
  end
  return false, verdict, wait, 0, 0
end

---@param bucket Bucket
---@param terms Terms
---@param more number What is owed less what was charged: negative for a refund.
---@param charged number
---@param mark number
---@param holder number
---@param unsettled boolean
function steps.settle(bucket, terms, more, charged, mark, holder, unsettled)
  if more > 0 then
    terms.meter.charge(bucket, terms, more, terms.now, holder)
  else
    terms.meter.give_back(bucket, terms, -more, mark, holder)
  end
  if unsettled then
    bucket.unsettled = sub(bucket.unsettled, charged)
  end
end

---@param bucket Bucket
---@param terms Terms
---@return number remaining
---@return number reset
---@return number life How long the bucket has to be kept.
function steps.close(bucket, terms)
  local meter, ban_left = terms.meter, bucket.ban_left
  local lasts = meter.lasts(bucket, terms)
  if lasts > LONGEST then
    lasts = LONGEST
  end
  local reset = meter.is_window and sub(bucket.ends, terms.now) or lasts
  local kept = bucket.edition == terms.edition and ban_left or bucket.forgotten_in
  local life = lasts > kept and lasts or kept
  if ban_left > 0 then
    return 0, max(reset, ban_left), life
  end
  return sub(terms.capacity, meter.level(bucket, terms)), reset, life
end

return steps
