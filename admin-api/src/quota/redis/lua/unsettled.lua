-- Mirrors engine/src/algorithm/unsettled.rs, which gives the reasons.

local exact = require("exact")
local div, sub = exact.div, exact.sub

local unsettled = {}

---@param bucket Bucket
---@param terms Terms
---@param since number
function unsettled.advance(bucket, terms, since)
  local rounds = div(terms.now, terms.round_length) - div(since, terms.round_length)
  if rounds > 0 then
    bucket.unsettled, bucket.unsettled_before = 0, rounds == 1 and bucket.unsettled or 0
  end
end

---@param bucket Bucket
---@param terms Terms
---@param amount number
---@return number round
function unsettled.add(bucket, terms, amount)
  bucket.unsettled = exact.add(bucket.unsettled, amount)
  return (div(terms.now, terms.round_length))
end

---@param bucket Bucket
---@param terms Terms
---@param amount number
---@param round number
function unsettled.settle(bucket, terms, amount, round)
  local age = div(terms.now, terms.round_length) - round
  if age == 0 then
    bucket.unsettled = sub(bucket.unsettled, amount)
  elseif age == 1 then
    bucket.unsettled_before = sub(bucket.unsettled_before, amount)
  end
end

---Only while something is unsettled.
---@param bucket Bucket
---@param terms Terms
---@return number
function unsettled.lasts(bucket, terms)
  local _, gone = div(terms.now, terms.round_length)
  return (bucket.unsettled > 0 and 2 or 1) * terms.round_length - gone
end

return unsettled
