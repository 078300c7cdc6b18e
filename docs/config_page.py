"""Writes the key tables of config.md from the schema: python docs/config_page.py"""

import json
from pathlib import Path

from scenescore import Config

PAGE = Path(__file__).with_name("config.md")
MARK = "<!-- The rest is written by config_page.py from the schema. -->"
HEADINGS = {
    "SceneEntry": "A scene",
    "Source": "An input's long form",
    "Regions": "`regions`",
    "Sample": "`sample`",
    "PixelOptions": "`pixel`",
    "ObjectOptions": "`object`",
    "Targets": "`targets`",
    "Tiles": "`tiles`",
    "Cluster": "`cluster`",
}


def choices(key):
    forms = [key, *key.get("anyOf", [])]
    return [value for form in forms for value in form.get("enum", [])]


def table(heading, section, inherited=()):
    lines = [f"## {heading}", "", section["description"], "", "| key | default | meaning |", "|---|---|---|"]
    for name, key in section["properties"].items():
        if name in inherited:
            continue
        default = key.get("default")
        shown = "" if default in (None, [], {}) else "`" + json.dumps(default).strip('"') + "`"
        meaning = " ".join(key["description"].split())
        if any(f"`{value}`" not in meaning and value != default for value in choices(key)):
            meaning += " One of " + ", ".join(f"`{value}`" for value in choices(key)) + "."
        shown = "required" if name in section.get("required", ()) else shown
        lines.append(f"| `{name}` | {shown} | {meaning} |")
    return "\n".join(lines)


def page():
    schema = Config.model_json_schema()
    sections = schema["$defs"]
    assert set(sections) == set(HEADINGS), "every section needs a heading"
    inherited = dict.fromkeys(("Regions", "Sample"), sections["Source"]["properties"])
    tables = [table(title, sections[name], inherited.get(name, ())) for name, title in HEADINGS.items()]
    introduction = PAGE.read_text(encoding="utf-8").partition(MARK)[0]
    return "\n\n".join([introduction + MARK, table("Top level", schema), *tables]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
