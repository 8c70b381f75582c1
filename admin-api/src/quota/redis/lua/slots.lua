-- Mirrors engine/src/algorithm/slots.rs, which gives the reasons. An entry's time is when it lapses.

local entries = require("entries")
local exact = require("exact")
local SIZE = entries.SIZE

local SLOT_LIFE = 10e6
local GUESSED_WAIT = 1e6

---Removes a holder's entry, and returns the slots that it had.
---@param bucket Bucket
---@param holder number
---@return number
local function remove(bucket, holder)
  local needle = struct.pack("<I4", holder)
  local _, found_end = string.find(bucket.entries, needle, 1, true)
  -- The holder is an entry's last field. The same bytes elsewhere are a coincidence.
  while found_end and found_end % SIZE ~= 0 do
    _, found_end = string.find(bucket.entries, needle, found_end - #needle + 2, true)
  end
  if not found_end then
    return 0
  end
  local _, slots = entries.read(bucket, found_end - SIZE + 1)
  entries.replace(bucket, found_end - SIZE + 1, found_end + 1, "")
  return slots
end

---@param bucket Bucket
---@param terms Terms
---@param holder number
---@param slots number
local function append(bucket, terms, holder, slots)
  local position = #bucket.entries + 1
  entries.replace(bucket, position, position, entries.pack(terms.now + SLOT_LIFE, slots, holder))
end

---@param bucket Bucket
---@param terms Terms
local function advance(bucket, terms)
  entries.drop_through(bucket, terms.now)
end

---@type Meter
return {
  format = "dc0",
  can_reserve = false,
  is_window = false,
  fields = entries.fields,
  decode = entries.decode,
  clear = entries.clear,
  level = entries.level,
  advance = advance,

  refit = function(bucket, terms)
    advance(bucket, terms)
    return true
  end,

  wait = function(bucket, terms, need)
    return bucket.used <= terms.capacity - need and 0 or GUESSED_WAIT
  end,

  charge = function(bucket, terms, amount, turn, holder)
    append(bucket, terms, holder, exact.add(remove(bucket, holder), amount))
    return turn
  end,

  give_back = function(bucket, terms, amount, _, holder)
    append(bucket, terms, holder, exact.sub(remove(bucket, holder), amount))
  end,

  hold = function(bucket, terms, holder, slots)
    remove(bucket, holder)
    append(bucket, terms, holder, slots)
  end,

  lasts = function(bucket, terms)
    local last = entries.last(bucket)
    return last < 1 and 0 or exact.sub((entries.read(bucket, last)), terms.now)
  end,
}
