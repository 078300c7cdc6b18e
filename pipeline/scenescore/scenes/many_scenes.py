"""Files that hold many scenes, and the `{id}` by which the other inputs know each of those."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from itertools import islice

from scenescore.config.schema import SceneEntry, Source
from scenescore.errors import raise_all
from scenescore.io.paths import suffix
from scenescore.io.vector import VectorHeader, is_vector
from scenescore.scenes.headers import Headers
from scenescore.scenes.image_files import pair_image_files, paths_agree
from scenescore.scenes.role_files import (
    PairedFile,
    RoleFiles,
    stem_of,
)
from scenescore.scenes.validate.image_names import Image, Origin, as_number, names_contradict_ids, pairs_by
from scenescore.scenes.validate.scene_names import check_names_pair, check_shared_columns

_PROBED_NAMES = 16  # files that are looked for on a web server, to see how they are named


def is_coco(source: Source, header: VectorHeader) -> bool:
    return header.in_pixels and suffix(source.path) == ".json"


def split_by_scene(sides: list[RoleFiles], headers: Headers) -> None:
    """Let each scene of a file that holds many stand as a file of its own, with its name as `{id}`."""
    candidates = [side for side in sides if "id" not in side.names and side.files and is_vector(side.source)]
    if not candidates:
        return
    uses = [(side.role, file.source) for side in candidates for file in side.files or ()]
    headers.load(uses)
    if errors := headers.errors(uses):
        if any(side.names for side in sides):  # the scenes can't be told without these headers
            raise_all(errors)
        return
    for side in candidates:
        described = [(file, headers.of_vector(side.role, file.source)) for file in side.files or ()]
        if any(header.scene_names for _, header in described):
            side.files, side.names, side.holds_many = [], (*side.names, "id"), True
            side.scene_column = described[0][1].scene_column
            side.is_coco = all(is_coco(file.source, header) for file, header in described)
            for file, header in described:
                aliases = {name: alias for alias, name in header.scene_aliases.items()}
                side.files += [
                    PairedFile(
                        file.values | {"id": name},
                        file.source,
                        name,
                        aliases.get(name),
                        header.scene_files.get(name),
                    )
                    for name in header.scene_names or ()
                ]


def align_names(prediction: RoleFiles, truth: RoleFiles, entry: SceneEntry) -> None:
    """Give a scene the same `{id}` on both sides, where a file of many scenes has two names for it."""
    if names_files(prediction) and names_files(truth):
        _align_by_path(prediction, truth)
        return
    for side, other in ((prediction, truth), (truth, prediction)):
        if not side.holds_many:
            continue
        if other.names:
            side.files = _files_as_named_by(side, other)
        else:  # one scene's file, against a file of many
            wanted = entry.id or stem_of(other.pattern.fill({}))
            renamed = zip(side.files or (), _files_called(side, {wanted}, "file names"), strict=True)
            if picked := [file for file, named in renamed if named.values["id"] == wanted]:
                side.files, side.narrowed = picked, True


def _align_by_path(prediction: RoleFiles, truth: RoleFiles) -> None:
    """For two files of many scenes that both give their images' paths."""
    both_coco, any_coco = prediction.is_coco and truth.is_coco, prediction.is_coco or truth.is_coco
    if both_coco and (asks_for_ids(prediction) or asks_for_ids(truth)):
        return
    named_truth = replace(truth, files=_by_stem(truth) if any_coco else truth.files)
    by_path = defaultdict(list)
    for file in _by_stem(prediction) if any_coco else prediction.files or ():
        by_path[file.source.path].append(file)
    renamed, by_name = [], not both_coco
    for path, files in by_path.items():
        partners = named_truth.find({name: value for name, value in files[0].values.items() if name != "id"})
        pairs = pair_image_files([file.image_file for file in files], [file.image_file for file in partners])
        if both_coco:  # ids tell apart the images that their paths don't
            taken = set(pairs.values())
            free = {file.scene: at for at, file in enumerate(partners) if at not in taken}
            for at, file in enumerate(files):
                if (
                    at not in pairs
                    and file.scene in free
                    and paths_agree(file.image_file, partners[free[file.scene]].image_file)
                ):
                    pairs[at] = free[file.scene]
            by_name |= names_contradict_ids(path, _images(partners), _images(files), pairs)
        elif not any_coco:  # tables may leave images out, so a stem in another folder may be another image
            pairs = {
                a: b for a, b in pairs.items() if paths_agree(files[a].image_file, partners[b].image_file)
            }
        renamed += [
            _with_id(file, partners[pairs[at]].values["id"]) if at in pairs else file
            for at, file in enumerate(files)
        ]
    if by_name:
        truth.files, prediction.files = named_truth.files, renamed


def check_names(
    prediction: RoleFiles, truth: RoleFiles, sides: Iterable[RoleFiles], headers: Headers
) -> None:
    """Stop where the two sides' scenes would be misread: spelt differently, or named in an unused column."""
    if not (prediction.files and truth.files):
        return
    if "id" in prediction.names and "id" in truth.names:
        pictures = (side for side in sides if side.role in ("image", "aoi") and "id" in side.names)
        pictured = {file.values["id"] for side in pictures for file in side.files or ()}
        pictured |= {file.values["id"] for file in truth.files if file.alias in pictured}
        predicted, true = ({file.values["id"] for file in side.files or ()} for side in (prediction, truth))
        check_names_pair(prediction.pattern.fill({}), predicted, true, pictured)
    elif all("id" not in side.names and is_vector(side.source) for side in (prediction, truth)):
        for file in prediction.files:
            for partner in truth.find(file.values):
                uses = [("prediction", file.source), ("truth", partner.source)]
                if not headers.errors(uses):
                    predicted_header, true_header = (headers.of_vector(*use) for use in uses)
                    check_shared_columns(file.source, predicted_header, partner.source, true_header)


def names_files(side: RoleFiles) -> bool:
    return side.holds_many and any(file.image_file for file in side.files or ())


def asks_for_ids(side: RoleFiles) -> bool:
    return (side.source.scene_column or "").lower() == "image_id"


def _images(files: Iterable[PairedFile]) -> list[Image]:
    return [Image(file.scene or "", file.alias, file.image_file) for file in files]


def as_named_by(side: RoleFiles, other: RoleFiles) -> RoleFiles:
    """The side, with the `{id}` by which the other side knows each of its scenes."""
    if side.holds_many and "id" in other.names:
        return replace(side, files=_files_as_named_by(side, other))
    return side


def _files_as_named_by(side: RoleFiles, other: RoleFiles) -> list[PairedFile]:
    if not names_files(side) or "id" not in other.names:
        return side.files or []
    if other.files is None:
        tried = (
            file.values | {"id": name}
            for file in side.files or ()
            for name in (file.alias, file.scene)
            if name
        )
        names = {values["id"] for values in islice(filter(other.find, tried), _PROBED_NAMES)}
    else:
        names = {file.values["id"] for file in other.files}
    origin: Origin = "COCO ids" if other.is_coco else "column" if other.holds_many else "file names"
    return _files_called(side, names, origin, other.role == "image", other.is_coco and asks_for_ids(other))


def _files_called(
    side: RoleFiles, names: set[str], origin: Origin, imagery: bool = False, by_id: bool = False
) -> list[PairedFile]:
    """The scenes of a file of many, under their files' stems or their own names, whichever `names` are."""
    images = _images(side.files or ())
    if not side.is_coco:
        by_stem = sum((image.stem in names) - (image.id in names) for image in set(images)) > 0
    elif imagery and all(image.stem in names for image in images):  # the very files that COCO names
        by_stem = True
    else:
        key = pairs_by(side.pattern.fill({}), images, names, origin, by_id or asks_for_ids(side))
        if key == "number":
            return [_with_id(file, as_number(file.values["id"])) for file in _by_stem(side)]
        by_stem = key == "stem"
    return _by_stem(side) if by_stem else [_with_id(file, file.scene or "") for file in side.files or ()]


def _by_stem(side: RoleFiles) -> list[PairedFile]:
    """An image whose stem is not its own goes by its whole path."""
    # A COCO image without either gets a name that no file has, since its id may be another image's stem.
    unnamed = f"{side.role} image {{}}" if side.is_coco else "{}"
    uses = Counter((file.source.path, file.image_file) for file in side.files or () if not file.alias)

    def name(file: PairedFile) -> str:
        path = file.image_file if uses[file.source.path, file.image_file] == 1 else None
        return file.alias or path or unnamed.format(file.scene)

    return [_with_id(file, name(file)) for file in side.files or ()]


def _with_id(file: PairedFile, name: str) -> PairedFile:
    return file if file.values["id"] == name else file._replace(values=file.values | {"id": name})
