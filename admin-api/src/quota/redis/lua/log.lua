-- Mirrors engine/src/algorithm/log.rs, which gives the reasons.

local entries = require("entries")
local exact = require("exact")
local add, sub = exact.add, exact.sub
local SIZE, pack, read, replace = entries.SIZE, entries.pack, entries.read, entries.replace

local MAX_ENTRIES = 2000

---@param bucket Bucket
---@param terms Terms
local function advance(bucket, terms)
  entries.drop_through(bucket, terms.now - terms.period)
end

---Sets the amount at an instant to what `change` makes of it.
---@param bucket Bucket
---@param instant number
---@param change fun(amount: number, by: number): number
---@param by number
local function change_at(bucket, instant, change, by)
  local position = #bucket.entries + 1
  while position > 1 do
    local time, amount = read(bucket, position - SIZE)
    if time == instant then
      replace(bucket, position - SIZE, position, pack(instant, change(amount, by), 0))
      return
    elseif time < instant then
      break
    end
    position = position - SIZE
  end
  replace(bucket, position, position, pack(instant, change(0, by), 0))
end

---The newest entry that does not fit in `room` together with those after it.
---@param bucket Bucket
---@param room number Less than the log's sum.
---@return integer position
---@return number time
---@return number fits How much of that entry does fit.
local function first_misfit(bucket, room)
  local position = entries.last(bucket)
  local time, amount = read(bucket, position)
  while amount <= room do
    room, position = room - amount, position - SIZE
    time, amount = read(bucket, position)
  end
  return position, time, room
end

---@type Meter
return {
  format = "dc0",
  can_reserve = true,
  is_window = false,
  fields = entries.fields,
  decode = entries.decode,
  clear = entries.clear,
  level = entries.level,
  advance = advance,

  refit = function(bucket, terms)
    advance(bucket, terms)
    if bucket.used <= terms.capacity then
      return true
    end
    local position, time, fits = first_misfit(bucket, terms.capacity)
    replace(bucket, 1, position + SIZE, pack(time, fits, 0))
    return false
  end,

  wait = function(bucket, terms, need)
    if bucket.used <= terms.capacity - need then
      return 0
    end
    local _, time = first_misfit(bucket, terms.capacity - need)
    return sub(time + terms.period, terms.now)
  end,

  charge = function(bucket, _, amount, turn)
    change_at(bucket, turn, add, amount)
    if #bucket.entries > MAX_ENTRIES * SIZE then
      local _, oldest = read(bucket, 1)
      local time, second = read(bucket, 1 + SIZE)
      replace(bucket, 1, 1 + 2 * SIZE, pack(time, add(second, oldest), 0))
    end
    return turn
  end,

  give_back = function(bucket, _, amount, mark)
    change_at(bucket, mark, sub, amount)
  end,

  lasts = function(bucket, terms)
    local last = entries.last(bucket)
    return last < 1 and 0 or sub(read(bucket, last) + terms.period, terms.now)
  end,
}
