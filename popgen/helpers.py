"""The helper functions that a spec can call.

The manual's page of helpers is written from this file: a comment is a heading, and a docstring is a row.
"""

from popgen._registry import Helper as _Helper

# Constants and conversions

alpha = _Helper("alpha")
"""`alpha(m, a)`: `m * a`. Where `a` is the constant 1 it is just `m`, and builds no node."""
as_ir = _Helper("as_ir")
"""`as_ir(v)`: A list of sizes, or one size, as an int64 tensor."""
as_scalar = _Helper("as_scalar")
"""`as_scalar(t)`: A 0-d tensor as a scalar, which takes part in type promotion as a Python number does."""
as_size = _Helper("as_size")
"""`as_size(v, natural=False)`: An integer scalar or a one-element tensor as a size. `natural` promises `v >= 0`."""
cfloat = _Helper("cfloat")
"""`cfloat(f)`: A scalar as a float. The call is refused if it is not constant."""
cint = _Helper("cint")
"""`cint(n)`: A scalar or a size as an int. The call is refused if it is not constant, or does not fit 32 bits."""
clong = _Helper("clong")
"""`clong(n)`: A scalar or a size as an int. The call is refused if it is not constant, or does not fit 64 bits."""
clong_list = _Helper("clong_list")
"""`clong_list(l)`: `clong` of each item of a list."""
constant = _Helper("constant")
"""`constant(v, dtype)`: A scalar as a 0-d tensor, or a list of numbers as a 1-d tensor."""
cstr = _Helper("cstr")
"""`cstr(s)`: The string `s` itself. PopTorch's scripts call it."""
empty_initializer = _Helper("empty_initializer")
"""`empty_initializer()`: An empty list."""
reduction = _Helper("reduction")
"""`reduction(r)`: PyTorch's code for a loss reduction (0, 1 or 2) as the IR's `"none"`, `"mean"` or `"sum"`."""
tensor_list = _Helper("tensor_list")
"""`tensor_list(l)`: A list argument as a list of tensors."""
tensor_long = _Helper("tensor_long")
"""`tensor_long(t)`: `t` as an int64 tensor."""

# Values that are known during the export

elements = _Helper("elements")
"""`elements(t)`: The elements of a constant tensor, as a list of ints."""
has_elements = _Helper("has_elements")
"""`has_elements(t)`: Whether the tensor `t` is a constant."""
is_constant = _Helper("is_constant")
"""`is_constant(v)`: Whether the value of a scalar, a size or a one-element tensor is known during the export."""
is_number = _Helper("is_number")
"""`is_number(v, n)`: Whether `v` is known during the export, and equals `n`."""
torch_release = _Helper("torch_release")
"""`torch_release()`: The installed PyTorch, as 214 for 2.14. It serves operators that differ between releases."""

# Axes and shapes

broadcast_shapes = _Helper("broadcast_shapes")
"""`broadcast_shapes(shapes)`: The shape that a list of shapes broadcasts to."""
dimension = _Helper("dimension")
"""`dimension(v, t)`: The axis `v`, range checked and made non-negative. `t` is a tensor, a tensor type or a rank."""
dimension_list = _Helper("dimension_list")
"""`dimension_list(t, a=None)`: `dimension` of each axis in `a`. None or `[]` means all axes. A 0-d `t` gives `[]`."""
output_shape = _Helper("output_shape")
"""`output_shape(idx=0)`: The shape of an output, from the rule's `shape=`, or else from PyTorch's meta kernel."""
tensor_shape = _Helper("tensor_shape")
"""`tensor_shape(t)`: `t.shape`."""
tensor_type = _Helper("tensor_type")
"""`tensor_type(t)`: The dtype and the shape of `t`, as a pair."""
unknown_size = _Helper("unknown_size")
"""`unknown_size()`: In a shape rule, a size that depends on the data. It is read from the output in each run."""
with_shape = _Helper("with_shape")
"""`with_shape(t, sizes)`: `t`, declared to have these sizes. Use it where you can prove more than the shape rules."""

# Dtypes

complex_type = _Helper("complex_type")
"""`complex_type(d)`: The complex dtype whose parts have the dtype `d`."""
default_float = _Helper("default_float")
"""`default_float()`: PyTorch's default float dtype."""
float_type = _Helper("float_type")
"""`float_type(d)`: The default float dtype if `d` is an integer or bool, else `d`."""
is_complex = _Helper("is_complex")
"""`is_complex(d)`: Whether a dtype, or that of a tensor, is complex."""
is_floating = _Helper("is_floating")
"""`is_floating(d)`: Whether a dtype, or that of a tensor, is a real float."""
is_integer = _Helper("is_integer")
"""`is_integer(d)`: Whether a dtype, or that of a tensor, is an integer. bool is not."""
is_signed = _Helper("is_signed")
"""`is_signed(d)`: Whether a dtype, or that of a tensor, is signed. bool is not."""
output_type = _Helper("output_type")
"""`output_type(idx=0)`: The dtype of an output, from the rule's promotion, or else from PyTorch's meta kernel."""
promote_types = _Helper("promote_types")
"""`promote_types(a, b)`: As `torch.promote_types`."""
real_type = _Helper("real_type")
"""`real_type(d)`: The dtype of the parts of a complex dtype."""
result_type = _Helper("result_type")
"""`result_type(operands)`: As `torch.result_type`, for a list of tensors and scalars."""
scalar_type = _Helper("scalar_type")
"""`scalar_type(t)`: The dtype of a tensor or a scalar."""
wide_type = _Helper("wide_type")
"""`wide_type(d)`: float32 if `d` is a 16-bit float, else `d`."""

# Conditions on sizes

assume = _Helper("assume")
"""`assume(truth, message)`: Each run must meet `truth`. So must the examples, where they reach this call."""
guard = _Helper("guard")
"""`guard(truth, description)`: The value of `truth` for the examples. The graph checks that each run has the same."""
identical = _Helper("identical")
"""`identical(a, b)`: Whether two sizes, or two lists of sizes, are the same formula. It is cheaper than a proof."""
possibly = _Helper("possibly")
"""`possibly(truth)`: False only if `truth` is proved false for every run."""
provably = _Helper("provably")
"""`provably(truth)`: True only if `truth` is proved true for every run."""
refuse = _Helper("refuse")
"""`refuse(message)`: Refuses the call. The user sees `message`, with the line of the model that made the call."""

# Loops and branches in the graph

loop = _Helper("loop")
"""`loop(n, going)`: `for i in loop(n)` builds a `Loop`. It ends once the optional bool tensor `going` is false."""
stacked = _Helper("stacked")
"""`stacked(t)`: Assigned inside a `loop`. After the loop it holds `t` of every round, along a new first axis."""
when = _Helper("when")
"""`when(condition)`: `if when(condition)` builds an `If`. The condition is a 0-d bool tensor or a truth."""

# In a rewrite: the node

computed_in = _Helper("computed_in")
"""`computed_in(dtype)`: The outputs of the node, computed between casts to `dtype` and back."""
kept = _Helper("kept")
"""`kept(inputs=None)`: The node again, on inputs of the same shapes. No rule is offered this copy."""
node_dtype = _Helper("node_dtype")
"""`node_dtype()`: The dtype of the node's first input of type `T`; else that of its first input, or output."""
node_inputs = _Helper("node_inputs")
"""`node_inputs()`: The node's tensor operands, with None for one that is left out."""
node_operator = _Helper("node_operator")
"""`node_operator()`: The name of the node's operator."""
node_output = _Helper("node_output")
"""`node_output()`: The node's first output. It is there to be looked at, and cannot be an operand."""
node_outputs = _Helper("node_outputs")
"""`node_outputs()`: All the node's outputs, to be looked at."""
rebuilt = _Helper("rebuilt")
"""`rebuilt(inputs, dtypes)`: The outputs of the node on inputs of the same shapes, with these dtypes."""

# In a rewrite: where a tensor comes from

fact = _Helper("fact")
"""`fact(name, t)`: What the function that `target.yaml` lists under `facts` says of `t`."""
inputs_of = _Helper("inputs_of")
"""`inputs_of(t)`: The tensor operands of the node that gives `t`; `[]` if no node does."""
is_weight = _Helper("is_weight")
"""`is_weight(t)`: Whether `t` is a stored tensor."""
made_by = _Helper("made_by")
"""`made_by(t, op.mul)`: The parameters of the node that gives `t`, as a tuple; None if it is no such node."""
maker = _Helper("maker")
"""`maker(t)`: The name of the operator that gives `t`; `""` if no node does."""
numbers = _Helper("numbers")
"""`numbers(t)`: The elements of a real constant, as floats; `[]` for any other tensor."""
outputs_of = _Helper("outputs_of")
"""`outputs_of(t)`: All the outputs of the node that gives `t`; `[]` if no node does."""
rounded = _Helper("rounded")
"""`rounded(number, dtype)`: A float as `dtype` stores it."""
stored = _Helper("stored")
"""`stored(t)`: `t` as a new weight, [if it is computed from weights](rewrites.md#store-a-weight-anew); else `t`."""
uses = _Helper("uses")
"""`uses(t)`: How often `t` is read. It may be out of date, so it shows whether a rewrite pays, never that it holds."""

# In a rewrite: the target

is_legal = _Helper("is_legal")
"""`is_legal(operator, dtype)`: Whether the target has `op.<name>`, or the operator of a name, in this dtype."""
fixed_random = _Helper("fixed_random")
"""`fixed_random()`: The next of a sequence of random floats in [0, 1), which is the same in every export."""
note = _Helper("note")
"""`note(text)`: Adds a line to the notes of the export's summary, with the user's line."""
opset = _Helper("opset")
"""`opset()`: The opset of the export."""
option = _Helper("option")
"""`option(name)`: The value of a target's option, such as `"assume_finite"`, in the type of its default."""

__all__ = [name for name, value in globals().copy().items() if isinstance(value, _Helper)]
