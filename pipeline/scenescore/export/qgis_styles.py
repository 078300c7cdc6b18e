"""QGIS's styles for the layers of a GeoPackage, which it reads from the table `layer_styles`."""

from collections.abc import Sequence
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement, tostring

import pyarrow as pa

from scenescore.palette import OUTCOME_COLOURS, RATE_COLOURS, UNDEFINED_COLOUR

GEOMETRY = "geom"


class Rule(NamedTuple):
    label: str
    condition: str
    colour: str
    fill: str = "solid"  # as QGIS names its brushes


class Style(NamedTuple):
    layer: str
    name: str
    rules: list[Rule]
    of_points: bool = False


def outcome_style(layer: str, of_points: bool) -> Style:
    tp, fp, fn = (OUTCOME_COLOURS[outcome] for outcome in ("tp", "fp", "fn"))
    rules = [
        Rule("detection, right", "outcome = 'tp' AND role = 'detection'", tp),
        Rule("truth, found", "outcome = 'tp' AND role = 'truth'", tp, "no"),
        Rule("detection, false", "outcome = 'fp'", fp),
        Rule("truth, missed", "outcome = 'fn'", fn),
        Rule("ignored", "outcome = 'ignored'", UNDEFINED_COLOUR, "no"),
    ]
    return Style(layer, "outcome", rules, of_points)


def rate_style(layer: str, name: str, expression: str, only: str = "TRUE") -> Style:
    """Equal steps from 0 to 1, for the rows that meet the condition `only`."""
    rules, steps = [], len(RATE_COLOURS)
    for step, colour in enumerate(RATE_COLOURS):
        low, high = step / steps, (step + 1) / steps
        within = f"{expression} >= {low} AND {expression} {'<=' if high == 1 else '<'} {high}"
        rules.append(Rule(f"{name} {low:g}–{high:g}", f"{only} AND {within}", colour))
    undefined = Rule("undefined", f"{only} AND ({expression}) IS NULL", UNDEFINED_COLOUR, "b_diagonal")
    return Style(layer, name, [*rules, undefined])


def style_table(styles: Sequence[Style]) -> pa.Table:
    """A layer opens in the first of its styles."""
    firsts = {style.layer: style for style in reversed(styles)}
    rows = [
        {
            "f_table_catalog": "",
            "f_table_schema": "",
            "f_table_name": style.layer,
            "f_geometry_column": GEOMETRY,
            "styleName": style.name,
            "styleQML": _qml(style),
            "styleSLD": "",
            "useAsDefault": style is firsts[style.layer],
            "description": style.name,
            "owner": "",
            "ui": "",
        }
        for style in styles
    ]
    return pa.Table.from_pylist(rows).append_column("update_time", pa.nulls(len(rows), pa.timestamp("ms")))


def _qml(style: Style) -> str:
    root = Element("qgis", version="3.22.0", styleCategories="Symbology")
    renderer = SubElement(root, "renderer-v2", type="RuleRenderer")
    listed, symbols = SubElement(renderer, "rules", key="rules"), SubElement(renderer, "symbols")
    kind = "marker" if style.of_points else "fill"
    for number, rule in enumerate(style.rules):
        SubElement(
            listed, "rule", key=f"rule{number}", symbol=str(number), label=rule.label, filter=rule.condition
        )
        symbol = SubElement(symbols, "symbol", type=kind, name=str(number), alpha="0.8")
        layer = SubElement(symbol, "layer", {"class": f"Simple{kind.title()}", "enabled": "1"})
        colour = ",".join(map(str, [*bytes.fromhex(rule.colour[1:]), 255]))
        edge = colour if rule.fill == "no" else "60,60,60,255"
        options = SubElement(layer, "Option", type="Map")
        settings = {"color": colour, "style": rule.fill, "outline_color": edge, "outline_width": "0.2"}
        for name, value in settings.items():
            SubElement(options, "Option", type="QString", name=name, value=value)
    return tostring(root, encoding="unicode")
