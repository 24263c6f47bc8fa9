"""Finds sizes for which an operator raises no error, by running PyTorch's own kernel on a few of them.

That is a proof only for the operators in `PROBED`. All that they ask of sizes is that some are equal, are multiples of
a number, or reach a lower bound. So what works at each corner of a range works inside it, and beyond its upper end.
`tests/trace/failure_sweep.py` holds the list against PyTorch's operator database.
"""

from __future__ import annotations

import bisect
import functools
import itertools
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from popgen.pytorch.operators import Operator
from popgen.pytorch.private import eagerly

PROBED = frozenset(
    """
    _adaptive_avg_pool2d _unique2 _upsample_bicubic2d_aa _upsample_bilinear2d_aa _upsample_nearest_exact1d
    _upsample_nearest_exact2d _upsample_nearest_exact3d adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d
    adaptive_max_pool1d adaptive_max_pool2d adaptive_max_pool3d addbmm addmm addr affine_grid_generator alias_copy
    baddbmm bartlett_window batch_norm bernoulli bilinear binary_cross_entropy_with_logits bincount blackman_window
    block_diag bucketize cartesian_prod cauchy cdist channel_shuffle cholesky_solve col2im column_stack combinations
    conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d convolution cosine_embedding_loss
    cosine_similarity cross cross_entropy_loss cummax cummin cumulative_trapezoid diag diag_embed diagflat diagonal_copy
    diff dist dsplit dstack einsum exponential fft_fft fft_fft2 fft_fftfreq fft_fftn fft_fftshift fft_hfft fft_hfft2
    fft_hfftn fft_ifft fft_ifft2 fft_ifftn fft_ifftshift fft_ihfft fft_ihfft2 fft_ihfftn fft_irfft fft_irfft2 fft_irfftn
    fft_rfft fft_rfft2 fft_rfftfreq fft_rfftn fill_diagonal_ geometric ger gradient grid_sampler group_norm
    hamming_window hann_window hinge_embedding_loss histc hsplit im2col inner instance_norm isin kaiser_window kl_div
    kron layer_norm linalg_cross linalg_diagonal linalg_eigh linalg_eigvalsh linalg_lu linalg_matrix_exp
    linalg_matrix_norm linalg_multi_dot linalg_norm linalg_pinv linalg_qr linalg_solve_triangular linalg_svd
    linalg_svdvals linalg_vander linalg_vecdot linalg_vector_norm log_normal logcumsumexp logsumexp margin_ranking_loss
    matrix_exp median meshgrid mode nanmedian nanquantile native_layer_norm nll_loss_nd norm normal normal_functional
    outer pad_sequence pairwise_distance pdist permute_copy pinverse pixel_shuffle poisson_nll_loss prelu qr quantile
    randint_like randperm renorm rms_norm scaled_dot_product_attention searchsorted soft_margin_loss special_gammainc
    special_gammaincc special_logsumexp special_polygamma squeeze_copy stft sum_to_size svd t_copy tensordot trace
    transpose_copy trapezoid trapz tril_indices triplet_margin_loss triu_indices unbind_copy uniform unique_consecutive
    unique_dim unsqueeze_copy view_as_complex view_as_real vsplit
    """.split()  # noqa: SIM905
)
_MOST_RANGES = 6  # The corners grow threefold with each.


class Unknown(NamedTuple):
    """The dynamic size with this number."""

    number: int


class Blank(NamedTuple):
    """A tensor whose values do not matter."""

    dtype: torch.dtype
    shape: tuple[int | Unknown, ...]


class Range(NamedTuple):
    """The `unknowns` are equal, and at least `low`. If they are `fixed`, they are no more either."""

    unknowns: tuple[int, ...]
    low: int
    fixed: bool = False


def error_at(operator: Operator, arguments: tuple[Any, ...], sizes: Sequence[int]) -> Exception | None:
    """What a call raises. `arguments` has a `Blank` for each tensor, and a tuple for each list."""

    def real(argument: Any) -> Any:
        if type(argument) is Unknown:
            return sizes[argument.number]
        if type(argument) is Blank:  # 0 is an index, and 1 a probability.
            return torch.full(real(argument.shape), int(argument.dtype.is_floating_point), dtype=argument.dtype)
        return list(map(real, argument)) if type(argument) is tuple else argument

    with eagerly(), torch.random.fork_rng([]), warnings.catch_warnings(action="ignore"):
        try:
            args, kwargs = operator.unbind(real(arguments))
            operator.overload(*args, **kwargs)
        except Exception as error:
            return error.with_traceback(None)
    return None


class Room(NamedTuple):
    """A call works in `ranges`, which are None if none were found. Elsewhere it has raised `errors`."""

    ranges: list[Range] | None
    errors: tuple[type[Exception], ...]


@functools.lru_cache(maxsize=1024)
def room(operator: Operator, arguments: tuple[Any, ...], start: tuple[int, ...]) -> Room:
    """The sizes around `start` for which a call works."""
    errors: set[type[Exception]] = set()

    @functools.cache
    def works(sizes: tuple[int, ...]) -> bool:
        error = error_at(operator, arguments, sizes)
        errors.update([type(error)] if error else [])
        return error is None

    ranges = None
    if works(start):
        # Sizes of 1 broadcast, so each may be able to grow alone, but not all of them at will.
        ranges = _Search(works, start).ranges(may_part=True)
        ranges = _Search(works, start).ranges(may_part=False) if ranges is None else ranges
    return Room(ranges, tuple(errors))


class _Search:
    def __init__(self, works: Callable[[tuple[int, ...]], bool], start: tuple[int, ...]) -> None:
        self._works, self._sizes = works, dict(enumerate(start))

    def _works_with(self, *changes: tuple[tuple[int, ...], int]) -> bool:
        changed = {unknown: size for unknowns, size in changes for unknown in unknowns}
        return self._works(tuple((self._sizes | changed).values()))

    def _can_grow(self, unknowns: tuple[int, ...]) -> bool:
        return all(self._works_with((unknowns, self._sizes[unknowns[0]] + step)) for step in (1, 2))

    def _lowered(self, unknowns: tuple[int, ...]) -> Range:
        """The sizes stay at their lower bound, which makes the later probes cheap. Emptiness has rules of its own."""
        sizes = range(1, self._sizes[unknowns[0]])
        fails = sizes and not self._works_with((unknowns, 1))
        low = 1 + bisect.bisect(sizes, False, key=lambda size: self._works_with((unknowns, size))) if fails else 1
        self._sizes |= dict.fromkeys(unknowns, low)
        return Range(unknowns, low)

    def ranges(self, may_part: bool) -> list[Range] | None:
        fixed: list[Range] = []
        free: list[tuple[int, ...]] = []
        for size in dict.fromkeys(self._sizes.values()):
            equal = tuple(unknown for unknown, other in self._sizes.items() if other == size)
            alone = [unknown for unknown in equal if may_part and self._can_grow((unknown,))]
            free += [(unknown,) for unknown in alone]
            if rest := tuple(unknown for unknown in equal if unknown not in alone):
                if self._can_grow(rest):
                    free.append(rest)
                else:
                    fixed.append(Range(rest, size, fixed=True))
        if len(free) > _MOST_RANGES:
            return None
        found = list(map(self._lowered, free))
        corners = [[(one.unknowns, one.low), (one.unknowns, one.low + 2 + i)] for i, one in enumerate(found)]
        if not all(itertools.starmap(self._works_with, itertools.product(*corners))):
            return None
        for i, one in enumerate(found):
            empty = [*corners[:i], [(one.unknowns, 0)], *corners[i + 1 :]]
            if one.low == 1 and all(itertools.starmap(self._works_with, itertools.product(*empty))):
                found[i] = Range(one.unknowns, 0)
                corners[i] += empty[i]
        return fixed + found
