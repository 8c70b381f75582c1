-- Redis's own time, in microseconds, so that no proxy's or replica's clock matters.

---@type string[]
local time = redis.call("TIME")
return tonumber(time[1]) * 1e6 + tonumber(time[2])
