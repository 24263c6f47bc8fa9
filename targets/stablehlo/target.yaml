# StableHLO, as text. The specs here rewrite the core, and whatever else StableHLO has, into `operators.yaml`.

title: StableHLO
suffix: .mlir
check: limits.py:check
writer: writer.py:write
runner: runner.py:load

# Refinement demands that both sides of a branch fit the sizes, even the side that does not run.
options: {assume_sizes: true, check_operands: true}

legal:
  identity: any # It is dropped at the end.
  non_zero: any # `check` refuses it, as it does each size that depends on data.
  others: none
