-- Counts what a limit lets through:
--
--   wrk -t2 -c16 -d10s -s verify.lua http://127.0.0.1:10000/ -- [HEADER [KEYS]]
--
-- With HEADER, requests take turns among KEYS values of it (one, if not given).

---@class Thread
---@field get fun(self: Thread, name: string): table<integer, integer>

---@type Thread[]
local threads = {}
---@type string[]
local requests = {}
local sent = 0

-- Global, so that `done` can read each thread's.
---@type table<integer, integer>
Statuses = {}

---@param thread Thread
function setup(thread)
  table.insert(threads, thread)
end

---@param args string[]
function init(args)
  local header, keys = args[1], tonumber(args[2] or "1")
  assert(keys and keys >= 1, "KEYS must be a number, 1 or more")
  for key = 1, keys do
    if header then
      wrk.headers[header] = "key-" .. key
    end
    requests[key] = wrk.format()
  end
end

---@return string
function request()
  sent = sent + 1
  return requests[sent % #requests + 1]
end

---@param status integer
function response(status)
  Statuses[status] = (Statuses[status] or 0) + 1
end

---@param summary { duration: number }
function done(summary)
  for status = 100, 599 do
    local count = 0
    for _, thread in ipairs(threads) do
      count = count + (thread:get("Statuses")[status] or 0)
    end
    if count > 0 then
      print(string.format("status %d: %d (%.1f a second)", status, count, count * 1e6 / summary.duration))
    end
  end
end
