"""torchvision's deformable convolution."""

from popgen.api import spec
from popgen.helpers import clong_list
from popgen.operatorfactory import op

TENSORS = "Tensor input, Tensor weight, Tensor offset, Tensor mask, Tensor bias"
WINDOW = "SymInt stride_h, SymInt stride_w, SymInt pad_h, SymInt pad_w, SymInt dilation_h, SymInt dilation_w"


@spec(
    "torchvision::deform_conv2d",
    schema=f"({TENSORS}, {WINDOW}, SymInt groups, SymInt offset_groups, bool use_mask) -> Tensor",
)
def deform_conv2d(x, w, offset, mask, b, stride_h, stride_w, pad_h, pad_w, gap_h, gap_w, groups, offset_groups, masked):
    strides, pads = clong_list([stride_h, stride_w]), clong_list([pad_h, pad_w, pad_h, pad_w])
    dilations = clong_list([gap_h, gap_w])
    return op.deform_conv(x, w, offset, b, mask if masked else None, strides, pads, dilations, groups, offset_groups)
