"""Pascal VOC XML: one image's boxes."""

import re
from dataclasses import replace
from xml.etree.ElementTree import Element

import numpy as np
from defusedxml import DefusedXmlException
from defusedxml.ElementTree import ParseError, fromstring

from scenescore.config.schema import Source
from scenescore.errors import InputError
from scenescore.io.vector.columns import as_text, objects, pick_columns
from scenescore.io.vector.header import Layer, VectorHeader
from scenescore.io.vector.limits import MAX_ANNOTATION_BYTES, read_limited
from scenescore.io.vector.loaded import load, load_nothing, with_classes_found
from scenescore.io.vector.rows import BOX_SIDES, box_rows

_SHAPE_TAG = re.compile(r"\w*objects?|\w*box(es)?|polygons?|points?|rect(angle)?s?|shapes?|xmin")
_DIFFICULT = {"1": True, "true": True, "0": False, "false": False, "": False, "unspecified": False}


def open_layer(source: Source) -> Layer:
    path = source.path
    root = _parse(path)
    sides = [as_text(objects([root.findtext(f"size/{side}")]))[0] for side in ("height", "width")]
    known = all(side.isdecimal() and int(side) for side in sides)
    header = VectorHeader(in_pixels=True, box_format=True, class_names=())
    header = replace(header, image_sizes={None: (int(sides[0]), int(sides[1]))} if known else {})
    _check_plain(path, root)
    found = [_fields(element) for element in root.iterfind("object")]
    if not found:
        return load_nothing(header)

    names = list(
        dict.fromkeys([*BOX_SIDES, "name", "difficult", *(name for fields in found for name in fields)])
    )
    values = {name: objects(fields.get(name, "") for fields in found) for name in names}
    rows = box_rows(path, values, BOX_SIDES, np.arange(len(found)))
    if rows.blank is not None and rows.blank.any():
        raise InputError(path, f"feature {rows.blank.argmax()} has no <bndbox>", "give each object a box")
    marks = [mark.lower() for mark in as_text(values["difficult"])]
    if unknown := set(marks) - set(_DIFFICULT):
        raise InputError(path, f"<difficult> holds {min(unknown)[:40]!r}", "write 0 or 1")
    rows = replace(rows, values=values, extras={"difficult": np.array([_DIFFICULT[mark] for mark in marks])})
    return with_classes_found(
        load(source, header, pick_columns(source, names, usual_labels=["name"]), [rows])
    )


def _parse(path: str) -> Element:
    try:
        root = fromstring(read_limited(path, MAX_ANNOTATION_BYTES))
    except DefusedXmlException:
        raise InputError(path, "it declares XML entities, which are never resolved", "remove them") from None
    except (ParseError, ValueError, LookupError) as error:
        raise InputError(
            path, f"it is not valid XML: {error}", "check that it is whole and in UTF-8"
        ) from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    if root.tag != "annotation":
        cause = f"it starts with <{root.tag[:40]}>, not with Pascal VOC's <annotation>"
        raise InputError(path, cause, "export it as Pascal VOC")
    return root


def _check_plain(path: str, root: Element) -> None:
    """Refuse shapes in any place where they would be passed over."""
    fix = "export it as Pascal VOC, with one <bndbox> in each <object>, directly under <annotation>"
    position = 0
    for child in root:
        if child.tag == "object":
            boxes = child.findall(".//bndbox")
            parts = child.findall(".//part/bndbox")
            if len(boxes) - len(parts) > 1 or len(child.findall("bndbox/xmin")) > 1:
                raise InputError(path, f"feature {position} has several boxes", fix)
            position += 1
            continue
        for element in child.iter():
            if _SHAPE_TAG.fullmatch(element.tag) and (
                len(element) or element.attrib or element.tag == "xmin"
            ):
                cause = f"it has shapes in <{element.tag}>, not in <object> elements under <annotation>"
                raise InputError(path, cause, fix)


def _fields(element: Element) -> dict[str, str]:
    """An object's own values. Those of its parts, such as a person's head, are not among them."""
    children = [*element, *element.iterfind("bndbox/*")]
    return {child.tag: (child.text or "").strip() for child in children if not len(child)}
