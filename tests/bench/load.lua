-- wrk script. Arguments: a whole request, how many keys to cycle through, and the first of them.
-- Each `#` in the request becomes the key, as two numbers with a dot, so that it can end an address.

local template, keys, next_key = "", 1, 0

---@param args string[]
function init(args)
  template, keys, next_key = args[1], tonumber(args[2]) or 1, tonumber(args[3]) or 0
  print("started")
  io.flush()
end

---@return string
function request()
  local key = next_key % keys
  next_key = next_key + 1
  return (template:gsub("#", string.format("%d.%d", math.floor(key / 256), key % 256)))
end

---@param summary {requests: integer, duration: integer, errors: table<string, integer>}
---@param latency {max: integer, percentile: fun(self: table, percent: number): integer}
function done(summary, latency)
  local errors = summary.errors
  print(string.format(
    '{"requests":%d,"refused":%d,"broken":%d,"micros":%d,"p99_micros":%d,"longest_micros":%d}',
    summary.requests,
    errors.status,
    errors.connect + errors.read + errors.write + errors.timeout,
    summary.duration,
    latency:percentile(99),
    latency.max
  ))
end
