"""The rules that turn standard ops into standard ops, in the order in which they are tried."""

from pbconv.passes import affine, folding

STANDARD_RULES = (
    folding.fold_constants,
    folding.drop_gradient_markers,
    folding.drop_no_ops,
    affine.fold_batch_norms,
    affine.fold_scales,
    affine.fold_shifts,
)
