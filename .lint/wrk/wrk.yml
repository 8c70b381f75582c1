# The globals that wrk gives a script or looks for in it, for selene.
base: lua51
globals:
  wrk: { any: true }
  setup: { property: full-write }
  init: { property: full-write }
  request: { property: full-write }
  response: { property: full-write }
  done: { property: full-write }
  Statuses: { property: full-write }
