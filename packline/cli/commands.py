"""The commands and their flags. Each imports its work only when it runs, so that `--help` is quick."""

from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from packline.cli import compat
from packline.cli.options import (
    Json,
    MaxRejects,
    Overwrite,
    Settings,
    parse_indices,
    parse_names,
    parse_settings,
)
from packline.report import Report

app = App(
    name="packline",
    help="Pack images into verified training stores.",
    default_parameter=Parameter(negative=(), show_default=False),
)


@app.command(sort_key=0)
def pack(
    source_or_recipe: str | None = None,
    /,
    *,
    source: str | None = None,
    output: Annotated[str | None, Parameter(alias="-o")] = None,
    format: str | None = None,
    size: str | None = None,
    resize: str | None = None,
    exact: bool = False,
    codec: str | None = None,
    quality: str | None = None,
    train: str | None = None,
    valid: str | None = None,
    limit: str | None = None,
    splits: str | None = None,
    workers: str | None = None,
    max_rejects: MaxRejects = None,
    cluster: str | None = None,
    overwrite: Overwrite = False,
    settings: Settings = None,
    json: Json = False,
) -> Report:
    """Pack a source. Run it again to resume, or to take in what has changed.

    Args:
        source_or_recipe: A folder, zip, table or store; a YAML recipe; or a shipped recipe's name, such as coco.
        source: The source, where a recipe is given.
        output: The output folder. By default the recipe's, or packed/ and the source's name.
        format: lmdb, tfrecord, infinitygan, folder, diffae, stylegan2, virtex or cn-clip.
        size: The size in pixels, or several with commas between.
        resize: cover, crop, short_edge, long_edge, stretch, pad or none.
        exact: Give Pillow's very pixels and bytes, more slowly.
        codec: jpeg, png, webp, raw, keep or copy.
        quality: 1 to 100, for jpeg and webp.
        train: How many items train gets.
        valid: How many items valid gets, or what fraction of them.
        limit: Take only the first so many of each split.
        splits: Pack only these splits, with commas between.
        workers: Worker processes. By default one for each usable core.
        cluster: The address of a Dask scheduler, whose workers then do the work.
    """
    from packline.launching import launch_pack

    flags = {
        "output.format": format,
        "output.codec": codec,
        "output.quality": quality,
        "resize.size": size,
        "resize.mode": resize,
        "resize.exact": exact or None,
        "split.train": train,
        "split.valid": valid,
        "split.limit": limit,
        "split.only": splits,
        "run.workers": workers,
        "run.cluster": cluster,
        "run.max_rejects": max_rejects,
    }
    overrides = {key: value for key, value in flags.items() if value is not None} | parse_settings(settings)
    return launch_pack(source_or_recipe, source, output, overrides, overwrite)


@app.command(sort_key=1)
def scan(output: str, /, *, json: Json = False) -> Report:
    """List the keys that are missing. Quick: it decodes nothing.

    Args:
        output: An output folder, or a store that anyone wrote.
    """
    from packline.checking.outputs import check_output
    from packline.checking.stores import Depth

    return check_output(output, Depth.SCAN)


@app.command(sort_key=2)
def verify(output: str, /, *, deep: bool = False, json: Json = False) -> Report:
    """Scan, and check every value's checksum.

    Args:
        output: An output folder, or a store that anyone wrote. That has no checksums, so it is decoded.
        deep: Decode every record too.
    """
    from packline.checking.outputs import check_output
    from packline.checking.stores import Depth

    return check_output(output, Depth.DEEP if deep else Depth.VERIFY)


@app.command(sort_key=3)
def repair(
    output: str,
    /,
    *,
    indices: str | None = None,
    splits: str | None = None,
    source: str | None = None,
    json: Json = False,
) -> Report:
    """Remake the records that are missing, damaged or named, from the source.

    Args:
        output: An output folder.
        indices: Records to remake in each split even if they are whole, with commas between.
        splits: Repair only these splits, with commas between.
        source: Where the source is now, if it has moved.
    """
    from packline.launching import launch_repair

    return launch_repair(output, parse_indices(indices), parse_names(splits), source)


@app.command(sort_key=4)
def inspect(output: str, /, *, plot: Path | None = None, json: Json = False) -> Report:
    """Show the format, splits, counts and fields.

    Args:
        output: An output folder, or a store that anyone wrote.
        plot: Draw the first records into this PNG file.
    """
    from packline.checking.inspecting import inspect_output

    report = inspect_output(output)
    if plot:
        from packline.plotting import plot_records

        plot_records(output, plot)
    return report


@app.command(sort_key=5)
def serve(*recipes: Path, port: int = 4200) -> None:
    """Start the Prefect server and UI on loopback, and serve the deployments.

    Args:
        recipes: Your own recipes, each of which becomes a deployment.
        port: The port of the server and the UI.
    """
    from packline.service import serving

    serving.serve(recipes, port)


app.command(compat.app)
