-- Applies one ask to each of KEYS, in order. ARGV[1] holds the asks, and each later argument a
-- quota; script.rs packs both. Nothing is written until every ask has been worked out, because
-- Redis keeps the earlier writes of a script that fails.

local steps = require("steps")
local now = require("clock")

local QUOTA, WINDOW = "<BHdddd", "<ddd"
local ASK, ANSWER = "<HBBI4dddd", "<Bddddd"
local PEEK, TAKE, SETTLE, HOLD, RESET = 1, 2, 3, 4, 5
local METERS = { "tokens", "tokens", "window", "window", "log", "slots" }

local pack, read, call = struct.pack, struct.unpack, redis.call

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
  local algorithm, edition, count, period, capacity, ban, position = read(QUOTA, packed)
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
    on_calendar = on_calendar,
    window_end = window_end,
    length = length,
    next_length = next_length,
    now = now,
  }
end

---@type Terms[], string[]
local quotas, formats = {}, {}
for index = 2, #ARGV do
  local terms = read_terms(ARGV[index])
  quotas[index - 1], formats[index - 1] = terms, steps.RECORD_HEAD .. terms.meter.format
end

local keys, asks, position = KEYS, ARGV[1], 1
---@type (string|false)[]
local records = call("MGET", unpack(keys))
---For each key, the index of the first ask that names it: its place in `records` and `expiries`.
---@type table<string, integer>
local places = {}
---Set for the records that changed. 0: remove it.
---@type table<integer, number>
local expiries = {}
---@type string[]
local answers = {}
---Filled afresh for each ask.
---@type Bucket
---@diagnostic disable-next-line: missing-fields
local bucket = {}

for index = 1, #keys do
  local quota, step, unsettled, holder, a, b, c, d
  quota, step, unsettled, holder, a, b, c, d, position = read(ASK, asks, position)
  local terms, place = quotas[quota], places[keys[index]] or index
  places[keys[index]] = place

  local stored = step ~= RESET and records[place]
  local refitted = steps.open(bucket, terms, stored, now, step == TAKE or step == PEEK)
  ---@type boolean, integer, number, number, number
  local changed, verdict, wait, mark, leased = true, 0, 0, 0, 0
  if step == TAKE then
    changed, verdict, wait, mark, leased =
      steps.take(bucket, terms, a, b, c, d, holder, unsettled == 1)
    changed = changed or refitted
  elseif step == PEEK then
    changed, verdict, wait = false, steps.peek(bucket, terms, a, 0)
  elseif step == SETTLE then
    steps.settle(bucket, terms, a, b, c, holder, unsettled == 1)
  elseif step == HOLD and terms.meter.hold then
    terms.meter.hold(bucket, terms, holder, a)
  end
  local remaining, reset, life = steps.close(bucket, terms)
  answers[index] = pack(ANSWER, verdict, wait, remaining, reset, mark, leased)

  if changed and life > 0 then
    expiries[place] = terms.now + life
    records[place] = pack(
      formats[quota],
      terms.algorithm,
      bucket.edition,
      terms.now,
      terms.now + life,
      bucket.banned_at,
      bucket.unsettled,
      terms.meter.fields(bucket)
    )
  elseif changed and records[place] then
    expiries[place], records[place] = 0, false
  end
end

-- Redis's own conversion of numbers to text may use an exponent, which PXAT refuses.
---@type table<number, string>
local as_text = {}
for place, expires in pairs(expiries) do
  local record = records[place]
  if record then
    local text = as_text[expires] or string.format("%d", expires / 1000 + 1)
    as_text[expires] = text
    call("SET", keys[place], record, "PXAT", text)
  else
    call("DEL", keys[place])
  end
end

return table.concat(answers)
