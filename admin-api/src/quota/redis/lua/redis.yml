# The globals that Redis gives a script, for selene.
base: lua51
globals:
  KEYS: { any: true }
  ARGV: { any: true }
  redis: { any: true }
  struct: { any: true }
