"""Arrays that hold a training loop's batch, given where one scene is expected."""

from scenescore.config.schema import Config
from scenescore.errors import InputError


def refuse_batch(config: Config, error: InputError) -> None:
    """Raise a better error if `evaluate` stopped at the shape of arrays that look like a batch.

    Picking a band, as `error` may advise, would score only one of its chips.
    """
    scene = config.scenes[0]
    arrays = (source and source.data and source.data.value for source in (scene.prediction, scene.truth))
    scores, truth = (() if hasattr(array, "dims") else tuple(getattr(array, "shape", ())) for array in arrays)
    # A picture has its few bands last, and one scene's truth has no axis for the bands of its scores.
    is_stack = (
        len(scores) >= 3 and len(truth) >= 3 and scores[0] == truth[0] and scores[-1] >= min(scores[:-1])
    )
    is_about_shape = "`band" in str(error) or "of shape" in str(error) or "is no array" in str(error)
    if is_about_shape and (is_stack or len(scores) == 4) and scores[0] > 1:
        cause = f"its shape {scores} is that of a batch, and `evaluate` takes one scene"
        fix = "give batches to `scenescore.Accumulator().update(scores, truth)`"
        fix += ", or list `classes` if the first axis holds classes" * (
            len(scores) == 3 and not config.classes
        )
        raise InputError(scene.prediction.path, cause, fix) from None
