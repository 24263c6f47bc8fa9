# Operators that mark a graph for differentiation. None is in ONNX.

identity_loss:
  doc: "`x` as a loss, reduced by none, mean or sum."
  inputs: {x: T}
  attributes: {reduction: string}
  dtypes: {T: [float]}

stop_gradient:
  doc: "`x`, through which no gradient flows."
  inputs: {x: T}
  dtypes: {T: [any]}
  shape: same
  traits: [elementwise, stops_gradient]
