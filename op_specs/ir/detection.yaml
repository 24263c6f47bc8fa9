# Operators of object detectors.

non_max_suppression:
  doc: Rows of image, class and box for each box that is kept. The two corners of a box may come in either order.
  onnx: NonMaxSuppression
  versions: [10, 11]
  inputs:
    boxes: float32
    scores: float32
    max_output_boxes_per_class: "int64?"
    iou_threshold: "float32?"
    score_threshold: "float32?"
  attributes: {center_point_box: bool = false}
  outputs: {selected_indices: int64}

roi_align:
  doc: A row of `rois` is x1, y1, x2, y2. A `sampling_ratio` of 0 takes about one sample a pixel.
  onnx: RoiAlign
  versions: [10, 16, 22]
  inputs: {x: T, rois: T, batch_indices: int64}
  attributes:
    output_height: int = 1
    output_width: int = 1
    sampling_ratio: int = 0
    spatial_scale: float = 1.0
    coordinate_transformation_mode: string = half_pixel
    mode: string = avg
  dtypes: {T: [float]}

max_roi_pool:
  doc: A row of `rois` is the number of an image, then x1, y1, x2, y2.
  onnx: MaxRoiPool
  versions: [1, 22]
  inputs: {x: T, rois: T}
  attributes: {pooled_shape: ints, spatial_scale: float = 1.0}
  dtypes: {T: [float]}

deform_conv:
  doc: "`conv` on two axes of space, where `offset` moves each sample and `mask` scales it."
  onnx: DeformConv
  versions: [19, 22]
  inputs: {x: T, w: T, offset: T, b: "T?", mask: "T?"}
  attributes: {strides: ints, pads: ints, dilations: ints, group: int = 1, offset_group: int = 1}
  dtypes: {T: [float]}
