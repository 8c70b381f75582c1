-- Applies one ask to each of KEYS, in order. ARGV[1] holds the asks, and each later argument a
-- quota; script.rs packs both. Nothing is written until every ask has been worked out, because
-- Redis keeps the earlier writes of a script that fails.

local apply = require("steps")
local now = require("clock")

local QUOTA, WINDOW, ASK_SIZE = "<BHddddd", "<ddd", 40
local METERS = { "tokens", "tokens", "window", "window", "log", "slots" }

local read, call = struct.unpack, redis.call

---A calendar quota comes with the windows around the service's time, oldest first.
---@param packed string
---@param first integer
---@return number window_end
---@return number length
---@return number next_length
local function calendar_window(packed, first)
  for position = first, #packed, 24 do
    local window_end, length, next_length = read(WINDOW, packed, position)
    if window_end - length <= now and now < window_end then
      return window_end, length, next_length
    end
  end
  error("the clocks of Redis and Penstock are more than a day apart")
end

---@param packed string
---@return Terms
local function read_terms(packed)
  local algorithm, edition, count, period, capacity, ban, round_length, position =
    read(QUOTA, packed)
  local on_calendar = position <= #packed
  local window_end, length, next_length = now - now % period + period, period, period
  if on_calendar then
    window_end, length, next_length = calendar_window(packed, position)
  end
  return {
    meter = require(METERS[algorithm]),
    algorithm = algorithm,
    edition = edition,
    count = count,
    period = period,
    capacity = capacity,
    ban = ban,
    round_length = round_length,
    on_calendar = on_calendar,
    window_end = window_end,
    length = length,
    next_length = next_length,
    now = now,
  }
end

---@type Terms[]
local quotas = {}
for index = 2, #ARGV do
  quotas[index - 1] = read_terms(ARGV[index])
end

local keys, asks = KEYS, ARGV[1]
---@type (string|false)[]
local records = call("MGET", unpack(keys))
---For each key, the index of the first ask that names it: its place in `records` and `expiries`.
---@type table<string, integer>
local places = {}
---Set for the records that changed.
---@type table<integer, number>
local expiries = {}
---@type string[]
local answers = {}

---Quiet keys have no record and ask the same, so the outcome for one is that for the next.
---@type string, string, string|false, number
local quiet_ask, quiet_answer, quiet_record, quiet_expiry

for index = 1, #keys do
  local ask = asks:sub((index - 1) * ASK_SIZE + 1, index * ASK_SIZE)
  local place = places[keys[index]] or index
  places[keys[index]] = place

  local before = records[place]
  local answer, after, expires = quiet_answer, quiet_record, quiet_expiry
  if before or ask ~= quiet_ask then
    answer, after, expires = apply(before, quotas[read("<H", ask)], now, ask)
    if not before then
      quiet_ask, quiet_answer, quiet_record, quiet_expiry = ask, answer, after, expires
    end
  end
  answers[index] = answer
  if after ~= before then
    records[place], expiries[place] = after, expires
  end
end

-- Redis's own conversion of numbers to text may use an exponent, which PXAT refuses.
local last_expiry, as_text = 0, ""
for place, expires in pairs(expiries) do
  local record = records[place]
  if record then
    if expires ~= last_expiry then
      last_expiry, as_text = expires, string.format("%d", expires / 1000 + 1)
    end
    call("SET", keys[place], record, "PXAT", as_text)
  else
    call("DEL", keys[place])
  end
end

return table.concat(answers)
