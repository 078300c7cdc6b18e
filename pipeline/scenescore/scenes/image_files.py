"""Which images of two annotation files are the same, by the paths that each gives them."""

from collections import defaultdict
from collections.abc import Sequence

from scenescore.io.vector.header import path_parts


def pair_image_files(first: Sequence[str | None], second: Sequence[str | None]) -> dict[int, int]:
    """From positions in `first` to positions in `second`. None stands for an image without a path.

    Two images pair when they alone have their stem, or else that stem in their folder, and so on upward.
    The ending decides last.
    """
    sides = [{at: path_parts(path) for at, path in enumerate(paths) if path} for paths in (first, second)]
    deepest = max((len(parts) for side in sides for parts in side.values()), default=0)
    pairs: dict[int, int] = {}
    for depth in range(1, deepest + 2):
        groups: dict[tuple, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
        for number, (side, paths) in enumerate(zip(sides, (first, second), strict=True)):
            for at, parts in side.items():
                groups[(paths[at],) if depth > deepest else parts[-depth:]][number].append(at)
        pairs |= {ours[0]: theirs[0] for ours, theirs in groups.values() if len(ours) == len(theirs) == 1}
        if len(pairs) == len(sides[0]):
            break
    return pairs


def paths_agree(first: str | None, second: str | None) -> bool:
    """Whether one path is the other with more folders before it, whatever their endings."""
    if not (first and second):
        return False
    return all(a == b for a, b in zip(path_parts(first)[::-1], path_parts(second)[::-1], strict=False))
