-- What a sliding log and concurrency share: a list of (time, amount, holder) in order of time, and
-- the sum of its amounts. The list stays packed, so a step reads only the entries that it needs.

local exact = require("exact")

local FORMAT, SIZE = "<ddI4", 20

local entries = { SIZE = SIZE }

---@param time number
---@param amount number
---@param holder number
---@return string
function entries.pack(time, amount, holder)
  return amount > 0 and struct.pack(FORMAT, time, amount, holder) or ""
end

---@param bucket Bucket
---@param position integer
---@return number time
---@return number amount
function entries.read(bucket, position)
  local time, amount = struct.unpack(FORMAT, bucket.entries, position)
  return time, amount
end

---The position of the newest entry: under 1 if there is none.
---@param bucket Bucket
---@return integer
function entries.last(bucket)
  return #bucket.entries - SIZE + 1
end

---@param packed string
---@return number
local function sum(packed)
  local total = 0
  for position = 1, #packed, SIZE do
    local _, amount = struct.unpack(FORMAT, packed, position)
    total = exact.add(total, amount)
  end
  return total
end

---Puts `packed` in place of the entries from `from` up to, but not including, `to`.
---@param bucket Bucket
---@param from integer
---@param to integer
---@param packed string
function entries.replace(bucket, from, to, packed)
  local old = bucket.entries
  bucket.entries = string.sub(old, 1, from - 1) .. packed .. string.sub(old, to)
  if bucket.used < exact.MAX_COUNT then
    bucket.used = exact.add(bucket.used - sum(string.sub(old, from, to - 1)), sum(packed))
  else
    bucket.used = sum(bucket.entries)
  end
end

---@param bucket Bucket
---@param instant number
function entries.drop_through(bucket, instant)
  local position = 1
  while position < #bucket.entries and entries.read(bucket, position) <= instant do
    position = position + SIZE
  end
  if position > 1 then
    entries.replace(bucket, 1, position, "")
  end
end

---@param bucket Bucket
---@return number used
---@return string entries
function entries.fields(bucket)
  return bucket.used, bucket.entries
end

---@param bucket Bucket
---@param record string
---@param position integer
function entries.decode(bucket, record, position)
  bucket.used = struct.unpack("<d", record, position)
  bucket.entries = string.sub(record, position + 8)
end

---@param bucket Bucket
function entries.clear(bucket)
  bucket.used, bucket.entries = 0, ""
end

---@param bucket Bucket
---@return number
function entries.level(bucket)
  return bucket.used
end

return entries
