-- Mirrors engine/src/algorithm/mod.rs, which gives the reasons.

local exact = require("exact")
local sub, LONGEST = exact.sub, exact.LONGEST
local pack, read = struct.pack, struct.unpack

local GRANTED, NOT_YET, BANNED, NEVER = 0, 1, 2, 3

local PEEK, TAKE, SETTLE, HOLD, RESET = 1, 2, 3, 4, 5

-- Quota, step, whether unsettled, holder, and the step's four numbers.
local ASK = "<HBBI4dddd"
local ANSWER = "<Bdddddd"
-- Algorithm, edition, last change, expiry, start of the ban, unsettled amount. If that is negative
-- it is the previous round's, and the current round's follows.
local HEAD = "<BHdddd"

---Loads a stored record into `bucket` and brings it up to the present.
---@param bucket Bucket
---@param terms Terms
---@param record string|false
---@param now number
---@param may_refit boolean
---@return boolean refitted
local function open(bucket, terms, record, now, may_refit)
  local meter = terms.meter
  local algorithm, edition, stamp, expires, banned_at, unsettled, position
  if record then
    algorithm, edition, stamp, expires, banned_at, unsettled, position = read(HEAD, record)
  end
  if not record or algorithm ~= terms.algorithm or expires <= now then
    terms.now, bucket.edition = now, terms.edition
    bucket.banned_at, bucket.ban_left, bucket.forgotten_in = 0, 0, LONGEST
    bucket.unsettled, bucket.unsettled_before = 0, 0
    meter.clear(bucket, terms)
    return false
  end

  local is_backdated = not may_refit and meter.can_reserve and edition ~= terms.edition
  now = (is_backdated or stamp > now) and stamp or now
  terms.now = now
  bucket.unsettled, bucket.unsettled_before = unsettled, 0
  if unsettled < 0 then
    bucket.unsettled_before, bucket.unsettled, position = -unsettled, read("<d", record, position)
  end
  if unsettled ~= 0 then
    require("unsettled").advance(bucket, terms, stamp)
  end
  meter.decode(bucket, record, position)
  local refitted = false
  if may_refit and edition ~= terms.edition then
    refitted, edition = meter.refit(bucket, terms, stamp, expires), terms.edition
  elseif not is_backdated then
    meter.advance(bucket, terms, stamp)
  end
  bucket.edition = edition
  bucket.forgotten_in = refitted and LONGEST or expires - now
  bucket.ban_left = 0
  if banned_at > 0 then
    bucket.ban_left = math.min(sub(banned_at + terms.ban, now), bucket.forgotten_in)
  end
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
    return BANNED, math.max(too_long_by, bucket.ban_left)
  elseif too_long_by > 0 then
    return NOT_YET, too_long_by
  end
  return GRANTED, wait
end

---@param bucket Bucket
---@param terms Terms
---@param cost number
---@param max_delay number
---@param want number
---@param divisor number
---@param holder number
---@return boolean changed
---@return integer verdict
---@return number wait
---@return number mark
---@return number leased
local function take(bucket, terms, cost, max_delay, want, divisor, holder)
  local meter = terms.meter
  local verdict, wait = peek(bucket, terms, cost, max_delay)
  if verdict == GRANTED then
    local leased = 0
    if want > 0 and wait == 0 then
      local spare = sub(terms.capacity, meter.level(bucket, terms) + cost)
      leased = math.min(want, (exact.div(spare, divisor)))
      leased = leased < cost and 0 or leased
    end
    local mark = meter.charge(bucket, terms, cost + leased, terms.now + wait, holder)
    return true, verdict, wait, mark, leased
  end
  if verdict == NOT_YET and terms.ban > 0 then
    local settled = sub(meter.level(bucket, terms), bucket.unsettled + bucket.unsettled_before)
    if settled > terms.capacity - math.max(cost, 1) then
      bucket.banned_at, bucket.ban_left = terms.now, terms.ban
      return true, BANNED, math.max(wait, terms.ban), 0, 0
    end
  end
  return false, verdict, wait, 0, 0
end

---@param bucket Bucket
---@param terms Terms
---@return number remaining
---@return number reset
---@return number life How long the bucket has to be kept.
local function close(bucket, terms)
  local meter, ban_left = terms.meter, bucket.ban_left
  local lasts = meter.lasts(bucket, terms)
  if lasts > LONGEST then
    lasts = LONGEST
  end
  local reset = meter.is_window and sub(bucket.ends, terms.now) or lasts
  local kept = bucket.edition == terms.edition and ban_left or bucket.forgotten_in
  local life = lasts > kept and lasts or kept
  if bucket.unsettled + bucket.unsettled_before > 0 then
    life = math.min(math.max(life, require("unsettled").lasts(bucket, terms)), LONGEST)
  end
  if ban_left > 0 then
    return 0, math.max(reset, ban_left), life
  end
  return sub(terms.capacity, meter.level(bucket, terms)), reset, life
end

---@param bucket Bucket
---@param terms Terms
---@param expires number
---@return string
local function encode(bucket, terms, expires)
  local meter, algorithm, now = terms.meter, terms.algorithm, terms.now
  local edition, banned_at, unsettled = bucket.edition, bucket.banned_at, bucket.unsettled
  if bucket.unsettled_before > 0 then
    return pack(HEAD, algorithm, edition, now, expires, banned_at, -bucket.unsettled_before)
      .. pack("<d" .. meter.format, unsettled, meter.fields(bucket))
  end
  local format = HEAD .. meter.format
  return pack(format, algorithm, edition, now, expires, banned_at, unsettled, meter.fields(bucket))
end

---Filled afresh for each ask. It starts with a token bucket's fields, as growing rebuilds a table.
---@type Bucket
---@diagnostic disable-next-line: missing-fields
local opened = {
  edition = 0,
  banned_at = 0,
  unsettled = 0,
  unsettled_before = 0,
  ban_left = 0,
  forgotten_in = 0,
  used = 0,
  carry = 0,
}

---Applies one ask to a key's record.
---@param record string|false
---@param terms Terms
---@param now number
---@param ask string
---@return string answer
---@return string|false record What the key holds afterwards.
---@return number expires
return function(record, terms, now, ask)
  local _, step, is_unsettled, holder, a, b, c, d = read(ASK, ask)
  local refitted = open(opened, terms, step ~= RESET and record, now, step == TAKE or step == PEEK)
  ---@type boolean, integer, number, number, number, number
  local changed, verdict, wait, mark, leased, round = true, GRANTED, 0, 0, 0, 0
  if step == TAKE then
    changed, verdict, wait, mark, leased = take(opened, terms, a, b, c, d, holder)
    changed = changed or refitted
    if is_unsettled == 1 and verdict == GRANTED then
      round = require("unsettled").add(opened, terms, a)
    end
  elseif step == PEEK then
    changed, verdict, wait = false, peek(opened, terms, a, 0)
  elseif step == SETTLE then
    -- What is owed less what was charged, what was charged, the mark, and the round.
    if a > 0 then
      terms.meter.charge(opened, terms, a, terms.now, holder)
    else
      terms.meter.give_back(opened, terms, -a, c, holder)
    end
    if is_unsettled == 1 then
      require("unsettled").settle(opened, terms, b, d)
    end
  elseif step == HOLD and terms.meter.hold then
    terms.meter.hold(opened, terms, holder, a)
  end

  local remaining, reset, life = close(opened, terms)
  local expires = terms.now + life
  if changed then
    record = life > 0 and encode(opened, terms, expires)
  end
  return pack(ANSWER, verdict, wait, remaining, reset, mark, leased, round), record, expires
end
