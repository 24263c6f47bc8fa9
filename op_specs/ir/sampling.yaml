# Random numbers.

random_normal:
  doc: Floats of mean 0 and variance 1.
  attributes: {shape: sizes, dtype: dtype}
  outputs: {output: dtype}
  random: true

random_uniform:
  doc: Floats from 0 up to, but without, 1.
  attributes: {shape: sizes, dtype: dtype}
  outputs: {output: dtype}
  random: true

random_normal_like:
  onnx: RandomNormalLike
  versions: [1, 22]
  inputs: {x: T}
  dtypes: {T: [float]}
  shape: same
  random: true
  traits: [stops_gradient]

random_uniform_like:
  onnx: RandomUniformLike
  versions: [1, 22]
  inputs: {x: T}
  dtypes: {T: [float]}
  shape: same
  random: true
  traits: [stops_gradient]
