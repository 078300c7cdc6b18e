"""The command line. Each command imports what it needs, so that `--help` is instant."""

import gc
import json
import os
import sys
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated

import typer

from scenescore.errors import InputError, ScenescoreError, count_of, printable
from scenescore.redaction import redact
from scenescore.version import __version__

WRONG_INPUT, REQUIRE_FAILED = 2, 3
EXIT_SECONDS = 3

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override a config key, as in pixel.thresholds=[0.3]."),
]
Overwrite = Annotated[
    bool, typer.Option("--overwrite", help="Replace files that you or another command wrote.")
]
RunFolder = Annotated[Path, typer.Argument(metavar="RUN_DIR", help="A run's output folder.")]


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"scenescore {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Score building detectors on satellite scenes of any size.

    Exit status: 0 done, 2 wrong input or config, 3 a `require` line failed, 1 anything else.
    """


@app.command()
def run(
    config: Annotated[Path | None, typer.Argument(help="A YAML config.")] = None,
    prediction: Annotated[str | None, typer.Option(metavar="FILE", help="In place of a config.")] = None,
    truth: Annotated[str | None, typer.Option(metavar="FILE", help="In place of a config.")] = None,
    image: Annotated[str | None, typer.Option(metavar="FILE", help="The imagery, with --prediction.")] = None,
    aoi: Annotated[
        str | None, typer.Option(metavar="FILE", help="Score only here, with --prediction.")
    ] = None,
    output: Annotated[Path | None, typer.Option(metavar="DIR", help="The run folder.")] = None,
    settings: Settings = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Don't resume from checkpoints.")] = False,
    overwrite: Overwrite = False,
) -> None:
    """Score scenes and write a run folder."""
    if (prediction is None, truth is None) != (config is not None,) * 2:
        cause = "it takes either a config, or both --prediction and --truth"
        raise InputError("scenescore run", cause, "give one or the other")
    if config and (image, aoi) != (None, None):
        cause = "--image and --aoi go with --prediction and --truth"
        raise InputError("scenescore run", cause, "write `image` and `aoi` in the config's scenes")
    with _importing():
        from scenescore import api
        from scenescore.report.terminal.summary import gate_text, summary_text

    paths = {"prediction": prediction, "truth": truth, "image": image, "aoi": aoi}
    given = config or {"scenes": [{role: path for role, path in paths.items() if path is not None}]}
    result = api.run(
        given, output=output, settings=settings or (), fresh=fresh, overwrite=overwrite, progress=True
    )
    _show_notes(result.summary["notes"])
    print(summary_text(result), flush=True)
    _say(f"\nResults are in {result.folder}")
    verdict = result.summary["require"]
    if verdict and not verdict["passed"]:
        _say(
            "\n".join(
                [
                    "Error: `require` is not met",
                    *(gate_text(line) for line in verdict["lines"] if not line["passed"]),
                ]
            )
        )
        raise typer.Exit(REQUIRE_FAILED)


@app.command()
def check(config: Annotated[Path, typer.Argument(help="A YAML config.")], settings: Settings = None) -> None:
    """Pair the scenes, read their headers and print the plan."""
    from scenescore.config.loading import load_config
    from scenescore.execution.engine import open_engine
    from scenescore.report.terminal.plan import plan_text
    from scenescore.stages.plan import plan_run
    from scenescore.stages.scan import scan_size
    from scenescore.stages.summarize.read_as import read_as

    loaded = load_config(config, settings or ())
    with open_engine(progress=True) as engine:
        plan = plan_run(loaded, engine)
        text = plan_text(loaded, plan, read_as(loaded, plan, None), *scan_size(loaded, plan))
    _show_notes(plan.notes)
    print(text)


@app.command()
def tune(
    config: Annotated[Path, typer.Argument(help="A YAML config of validation scenes.")],
    settings: Settings = None,
    thresholds: Annotated[
        list[float] | None,
        typer.Option(
            "--threshold", metavar="SCORE", help="Try this threshold, not the usual ones. Repeat it."
        ),
    ] = None,
) -> None:
    """Find the threshold, least area and least score with the best object F1."""
    with _importing():
        from scenescore import api
        from scenescore.report.terminal.tuning import tuning_text

    tuning = api.tune(config, settings=settings or (), thresholds=thresholds or (), progress=True)
    _show_notes(tuning["notes"])
    print(tuning_text(tuning))


@app.command()
def rasterize(
    footprints: Annotated[str, typer.Argument(help="A vector or annotation file.")],
    like: Annotated[str, typer.Option(metavar="RASTER", help="The raster whose grid to use.")],
    output: Annotated[Path, typer.Option(metavar="MASK.tif", help="The GeoTIFF to write.")],
    all_touched: Annotated[bool, typer.Option("--all-touched", help="Burn every pixel touched.")] = False,
    min_cover: Annotated[
        float | None, typer.Option(metavar="SHARE", help="Burn the pixels with at least this share covered.")
    ] = None,
    layer: Annotated[str | None, typer.Option(help="The footprints' layer.")] = None,
    where: Annotated[str | None, typer.Option(help="An SQL condition that picks footprints.")] = None,
    crs: Annotated[str | None, typer.Option(help="Overrides the footprints' CRS.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Burn footprints onto a raster's grid, as a mask of 0 and 1."""
    from scenescore.config.schema import Source
    from scenescore.export.masks import burning_rule, write_mask
    from scenescore.io.session import open_session

    source = Source(path=footprints or ".", layer=layer or None, where=where or None, crs=crs or None)
    with open_session():
        burned = write_mask(
            source, Source(path=like or "."), output, burning_rule(all_touched, min_cover), overwrite
        )
    print(f"{output}: {burned:,} building pixels")


@app.command()
def report(run_folder: RunFolder, overwrite: Overwrite = False) -> None:
    """Draw the report again from a stored run."""
    from scenescore.stages.redraw import redraw

    page, notes = redraw(run_folder, overwrite)
    _show_notes(notes)
    print(printable(str(page)))


@app.command()
def browse(
    runs: Annotated[
        list[Path], typer.Argument(metavar="RUN_DIR [RUN_DIR]", help="A run, or a baseline and a run.")
    ],
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="By default a free one.", show_default=False)
    ] = 0,
) -> None:
    """See a run's errors on a map and in a gallery, and review them."""
    if len(runs) > 2:
        raise InputError("scenescore browse", f"it takes one run or two, and got {len(runs)}", "give fewer")
    try:
        with _importing():
            from scenescore.browse.server import open_site
    except ModuleNotFoundError as error:
        cause = f"it needs the extra `browse`, and {error.name} isn't installed"
        raise InputError("scenescore browse", cause, "run `pip install 'scenescore[browse]'`") from None

    with suppress(KeyboardInterrupt), open_site(runs, port) as site:
        print(site.address, flush=True)
        _say("Open that address in a browser. Ctrl-C stops the server; marks are saved as you make them.")
        site.serve()


@app.command()
def negatives(
    run_folder: RunFolder,
    output: Annotated[Path, typer.Option(metavar="DIR", help="A folder for the chips.")],
    top: Annotated[int, typer.Option(min=1, help="How many chips.")] = 100,
    size: Annotated[int, typer.Option(min=1, help="A chip's side in the image's pixels.")] = 256,
    overwrite: Overwrite = False,
) -> None:
    """Cut chips with false alarms and no building from the imagery, to train on."""
    from scenescore.stages.negatives import write_negatives

    count = write_negatives(run_folder, top, output, size, overwrite)
    print(f"{printable(str(output))}: {count_of(count, 'chip')}")
    if count < top:
        _say("No more false alarms have room for a chip without a building; a smaller --size may find more.")


@app.command()
def compare(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN_DIR...", help="Two or more run folders.")],
    output: Annotated[Path | None, typer.Option(metavar="DIR", help="A folder for the comparison.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Compare stored runs on the same truth, pair by pair."""
    from scenescore.report.terminal.comparison import comparison_text
    from scenescore.stages.compare import run_comparison

    comparison = run_comparison(runs, output, overwrite)
    _show_notes(comparison["notes"])
    print(comparison_text(comparison), flush=True)
    if output:
        _say(f"\nThe comparison is in {output}")


@app.command()
def export(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN_DIR...", help="One or more run folders.")],
    output: Annotated[Path, typer.Option(metavar="FILE", help="A .csv, .md, .tex or .gpkg file.")],
    rows: Annotated[
        list[str] | None,
        typer.Option(metavar="ROWS", help="Any of overall,class,group,scene or a tag; or one, as scene=ID."),
    ] = None,
    columns: Annotated[
        list[str] | None,
        typer.Option(metavar="METRICS", help="As in pixel/iou,object/f1. * matches any text."),
    ] = None,
    attributes: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMNS", help="Columns of the input files, for a GeoPackage's objects."),
    ] = None,
    digits: Annotated[int, typer.Option(help="Decimals in Markdown and LaTeX.")] = 3,
    overwrite: Overwrite = False,
) -> None:
    """Write a table with a row for each run, or for each class, group and scene of one; or its map layers."""
    from scenescore.stages.export import write_export

    _show_notes(write_export(runs, output, rows or (), columns or (), attributes or (), digits, overwrite))
    print(printable(str(output)))


@app.command()
def schema() -> None:
    """Print the config's JSON Schema, for editors."""
    from scenescore.config.schema import Config

    print(json.dumps(Config.model_json_schema(), indent=2))


@contextmanager
def _importing() -> Iterator[None]:
    """Imports make many objects and no garbage, so the collector need never walk them."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _show_notes(notes: Iterable[str]) -> None:
    for note in notes:
        _say(f"Note: {note}")


def _say(text: str) -> None:
    print(printable(redact(text)), file=sys.stderr)


def call(arguments: Sequence[str] | None) -> int:
    """Run a command line, by default the process's own, and return its exit status."""
    try:
        app(arguments, prog_name="scenescore")
    except ScenescoreError as error:
        _say(f"Error: {error}")
        return WRONG_INPUT if isinstance(error, InputError) else 1
    except SystemExit as stop:
        return int(stop.code or 0)
    return 0


def main() -> None:
    # Idle BLAS threads would spin beside ours.
    for name in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ.setdefault(name, "1")
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # Arrow's allocator keeps what it has freed
    gc.set_threshold(200_000, 20, 20)  # a run makes many objects and few cycles
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="replace")
    try:
        status = call(None)
    finally:
        gc.freeze()  # spares the collector a walk over everything at exit
    if status > 128:  # a signal: Python would wait at exit for a thread inside a long call
        deadline = threading.Timer(EXIT_SECONDS, os._exit, [status])
        deadline.daemon = True
        deadline.start()
    sys.exit(status)
