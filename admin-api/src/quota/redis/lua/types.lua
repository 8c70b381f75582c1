-- Types for the checker. This file is not part of the script.
---@meta

---A quota at one instant. `count` and `period` are never zero. Times are microseconds.
---@class Terms
---@field meter Meter
---@field algorithm number
---@field edition number
---@field count number
---@field period number
---@field capacity number
---@field ban number
---@field round_length number
---@field on_calendar boolean
---@field window_end number
---@field length number
---@field next_length number
---@field now number Never before the bucket's last change, even if the clock has gone back.

---@class Bucket
---@field edition number
---@field banned_at number 0: not banned.
---@field unsettled number Of the current round.
---@field unsettled_before number
---@field ban_left number
---@field forgotten_in number
---@field used number For a log or slots, the sum over `entries`.
---@field carry number Token buckets.
---@field previous number Windows.
---@field ends number Windows.
---@field has_queue boolean Windows.
---@field entries string Logs and slots.

---One algorithm: the engine's `Meter` trait, and the algorithm's part of the stored record.
---@class Meter
---@field format string
---@field can_reserve boolean
---@field is_window boolean
---@field fields fun(bucket: Bucket): ...
---@field decode fun(bucket: Bucket, record: string, position: integer)
---@field clear fun(bucket: Bucket, terms: Terms)
---@field advance fun(bucket: Bucket, terms: Terms, since: number)
---@field refit fun(bucket: Bucket, terms: Terms, since: number, expires: number): boolean
---@field level fun(bucket: Bucket, terms: Terms): number
---@field wait fun(bucket: Bucket, terms: Terms, need: number): number
---@field charge fun(bucket: Bucket, terms: Terms, amount: number, turn: number, holder: number): number
---@field give_back fun(bucket: Bucket, terms: Terms, amount: number, mark: number, holder: number)
---@field hold? fun(bucket: Bucket, terms: Terms, holder: number, slots: number)
---@field lasts fun(bucket: Bucket, terms: Terms): number

---@type string[]
KEYS = {}
---@type string[]
ARGV = {}
---@type { call: fun(command: string, ...: string): any }
redis = {}
---@type { pack: (fun(format: string, ...: any): string), unpack: fun(format: string, bytes: string, position?: integer): ... }
struct = {}
