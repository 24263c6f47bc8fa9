"""Remedies for the kernels that sample an image: `Resize` and `GridSample`."""

from __future__ import annotations

from popgen.errors import LoweringError
from popgen.ir.dtypes import DType
from popgen.ir.legalise.site import Site
from popgen.ir.legalise.terms import Term, known_as

# No filter reaches the image from here, however few pixels it has.
_FAR = 16


def _needs(opset: int, site: Site, feature: str) -> None:
    if site.opset < opset:
        raise LoweringError(f"{feature} needs opset {opset}, not {site.opset}. Export with opset_version={opset}.")


def early_resize(site: Site) -> None:
    if site["antialias"]:
        _needs(18, site, "Resizing with antialiasing")
    elif site.opset < 18:
        del site.node.attributes["antialias"]
    if site["coordinate_transformation_mode"] == "half_pixel_symmetric":
        _needs(19, site, "Resizing around the centre")


def line_as_image(site: Site) -> Term | None:
    """Three axes are interpolated as a volume, where the next channel counts with the weight 0."""
    x, shape = site.x, site.node.outputs[0].shape
    if x.rank != 3 or site["mode"] != "linear" or site["roi"] is not None or shape[:2] != x.shape[:2]:
        return None
    target = {name: site[name] and [*site[name][:2], 1, site[name][2]] for name in ("scales", "sizes")}
    return known_as(x.unsqueeze([2]).resize(**site.node.attributes | target).squeeze([2]), shape)


def early_grid_sample(site: Site) -> None:
    if site.x.rank != 4 or site.dtype is DType.float64:
        _needs(20, site, f"Sampling a {site.dtype} tensor of rank {site.x.rank} on a grid")
    if site.opset < 20 and site["mode"] in ("linear", "cubic"):
        site.node.attributes["mode"] = f"bi{site['mode']}"


def far_grid(site: Site) -> Term:
    """The kernel takes a coordinate that is infinite, NaN or very large for -1, whatever the padding."""
    x, grid = site.inputs
    padding, mode = site["padding_mode"], site["mode"].removeprefix("bi")
    near = grid if padding == "reflection" else grid.clip(-_FAR, _FAR)
    # PyTorch's kernel for images lets such a coordinate into its weights, unless the padding has replaced it.
    if x.rank == 4 and (mode == "cubic" or (mode == "linear" and padding == "zeros")):
        nans: Term = (grid - grid).reduce_sum([3], False).unsqueeze([1])
        return site.native(x, near) - nans
    return site.native(x, near.is_nan().where(_FAR, near) if padding == "zeros" else near)
