# pip install -e '.[docs]', then `mkdocs serve` to read the manual, or `mkdocs build` to write it to site/.
site_name: scenescore
site_description: Exact pixel and object scores for building detectors on satellite scenes of any size
strict: true
use_directory_urls: false  # so that site/index.html also opens from the disk
exclude_docs: |
  *.py
  __pycache__/
watch: [pipeline]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false  # the default fonts come from Google's servers
  features: [content.code.copy, navigation.footer, navigation.sections]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default, primary: blue grey}
    - {media: "(prefers-color-scheme: dark)", scheme: slate, primary: blue grey}
extra_css: [site.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [pipeline]
          options:
            docstring_style: numpy
            docstring_section_style: list
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            separate_signature: true
            merge_init_into_class: true
            members_order: source
            filters: ["!^_"]

nav:
  - Home: index.md
  - Guides:
      - guides/chips.md
      - guides/large-scene.md
      - guides/country.md
      - guides/label-errors.md
  - Reference:
      - Running:
          - config.md
          - python.md
          - api.md
          - cluster.md
          - performance.md
      - Inputs:
          - inputs.md
          - coordinates.md
          - rasters.md
          - values.md
          - fractions.md
          - vectors.md
          - coco.md
          - annotations.md
      - Scoring:
          - metrics.md
          - objects.md
          - conventions.md
          - decisions.md
          - regions.md
      - Results:
          - outputs.md
          - report.md
          - browse.md
          - export.md
          - maps.md
      - glossary.md
  - Development:
      - architecture.md
      - changelog.md
