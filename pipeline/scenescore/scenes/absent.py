"""What it means that a scene has no file in some role, as `missing` says."""

from scenescore.config.schema import Source
from scenescore.errors import InputError, count_of, listing
from scenescore.io.vector import is_vector
from scenescore.scenes.patterns import Values
from scenescore.scenes.role_files import RoleFiles, label_of, stem_of

# What `missing` may be, apart from `skip`, and what a scene without the file then has.
_STAND_INS = {
    "prediction": ("empty", "no detections"),
    "truth": ("background", "no buildings"),
    "image": ("empty", "no image"),
    "aoi": (None, ""),
    "ignore": ("empty", "nothing to ignore"),
}


def wrong_missing(role: str, source: Source) -> InputError | None:
    stand_in = _stand_in(role, source)
    if source.missing in ("error", "skip", stand_in):
        return None
    fix = f"use `missing: {stand_in}` or `missing: skip`" if stand_in else "use `missing: skip`"
    kind = "a raster " if role == "prediction" and not stand_in else ""
    return InputError(source.path, f"`missing: {source.missing}` has no meaning for {kind}`{role}`", fix)


def _stand_in(role: str, source: Source) -> str | None:
    return None if role == "prediction" and not is_vector(source) else _STAND_INS[role][0]


def goes_on_without(side: RoleFiles, values: Values) -> bool:
    """Record that the side has nothing for a scene, and say whether the scene is scored all the same."""
    if side.role == "prediction" and side.holds_many and side.source.missing != "skip":
        in_file = {name: value for name, value in values.items() if name != "id"}
        if side.find(in_file):  # a file of detections has no need to name an image without any
            return True
    side.absent.append(values)
    return side.source.missing not in ("error", "skip")


def no_match(side: RoleFiles) -> InputError:
    fix = "check the folder and the name; a placeholder stands for text within one folder's or file's name"
    return InputError(side.pattern.fill({}), "no file matches" + " this pattern" * bool(side.names), fix)


def report_absent(side: RoleFiles, notes: list[str], errors: list[InputError]) -> None:
    path, source = side.pattern.fill({}), side.source
    ids = list(dict.fromkeys(label_of(values) or stem_of(path) for values in side.absent))
    scenes = f"{count_of(len(ids), 'scene')} ({listing(ids)})"
    if source.missing == "skip":
        notes.append(f"skipped {scenes} without `{side.role}`")
    elif source.missing != "error":
        notes.append(f"{scenes} without `{side.role}`: scored as having {_STAND_INS[side.role][1]}")
    else:
        lacks = "this file doesn't name" if side.holds_many else "no file matches for"
        if side.catalogue:
            lacks = f"no item has {f'the asset {key!r}' if (key := side.catalogue.asset) else 'a file'} for"
        stand_in = _stand_in(side.role, source)
        choice = f"`missing: {stand_in}` if that means {_STAND_INS[side.role][1]}, or " if stand_in else ""
        fix = f"add what is absent, or give `{side.role}` {choice}`missing: skip` to leave those scenes out"
        errors.append(InputError(path, f"the `{side.role}` is absent: {lacks} {scenes}", fix))
