# `penstock filter` writes it.
code:
  local:
    filename: {file}
