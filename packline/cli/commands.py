"""The commands and their flags. Each imports its work only when it runs, so that `--help` is quick."""

import shlex
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import App, Parameter

from packline.audit import DEFAULT_MODEL, DEFAULT_TOP
from packline.cli import compat
from packline.cli.display import say
from packline.cli.options import (
    Json,
    MaxRejects,
    Overwrite,
    Settings,
    parse_indices,
    parse_names,
    parse_settings,
)
from packline.core.recipe.flags import RECIPE_KEYS
from packline.formats import list_formats
from packline.report.model import MOST_EXAMPLES, Report

app = App(
    name="packline",
    help="Pack images into verified training stores.",
    default_parameter=Parameter(negative=(), show_default=False),
)


@app.command(sort_key=0)
def pack(
    source_or_recipe: str | None = None,
    /,
    *more_sources: str,
    source: str | None = None,
    output: Annotated[str | None, Parameter(alias="-o")] = None,
    format: Annotated[str | None, Parameter(help=f"One of {', '.join(list_formats())}.")] = None,
    size: str | None = None,
    resize: str | None = None,
    exact: bool = False,
    codec: str | None = None,
    quality: str | None = None,
    train: str | None = None,
    valid: str | None = None,
    test: str | None = None,
    limit: str | None = None,
    splits: str | None = None,
    shuffle: bool = False,
    workers: str | None = None,
    max_rejects: MaxRejects = None,
    cluster: str | None = None,
    dry_run: bool = False,
    overwrite: Overwrite = False,
    settings: Settings = None,
    json: Json = False,
) -> Report:
    """Pack a source. Run it again to resume, or to take in what has changed.

    ```sh
    packline pack photos -o out --size 256 --valid 0.1
    packline pack cats.zip dogs.tar -o out --format parquet
    packline pack recipe.yaml --set filter.min_size=256 --dry-run
    ```

    Args:
        source_or_recipe: A folder, zip, table or store; a YAML recipe; or a shipped recipe's name, such as coco.
        more_sources: Further sources, to merge with the first.
        source: The source, where a recipe is given.
        output: The output folder. By default the recipe's, or packed/ and the source's name.
        size: The size in pixels, such as 256 or 512x384, or several with commas between.
        resize: cover, crop, short_edge, long_edge, stretch, pad, buckets or none.
        exact: Give exactly the pixels and bytes that Pillow gives. It is slower.
        codec: jpeg, png, webp, raw, keep or copy.
        quality: 1 to 100, for jpeg and webp.
        train: How many items train gets.
        valid: How many items valid gets, or what fraction of them.
        test: How many items test gets, or what fraction of them.
        limit: Take at most this many items of each split.
        splits: Pack only these splits, with commas between.
        shuffle: Store the records in a seeded random order, for readers that stream.
        workers: Worker processes. By default one for each usable core.
        cluster: The address of a Dask scheduler, whose workers then do the work.
        dry_run: Show the splits, and estimate size and time from a sample. Writes nothing.
    """
    arguments = dict(locals())
    flags = {key: arguments[flag.replace("-", "_")] for flag, key in RECIPE_KEYS.items()}
    overrides: dict[str, Any] = {key: value for key, value in flags.items() if value not in (None, False)}
    overrides |= parse_settings(settings)
    if more_sources:
        source_or_recipe, overrides["source.path"] = None, [source_or_recipe, *more_sources]
    if dry_run:
        from packline.commands import dry_run as previewing

        return previewing.dry_run(source_or_recipe, source, output, overrides, overwrite)
    from packline.launch import launch_pack

    return launch_pack(source_or_recipe, source, output, overrides, overwrite)


@app.command(sort_key=-1)
def init(
    source: str,
    /,
    *,
    output: Annotated[Path, Parameter(alias="-o")] = Path("recipe.yaml"),
    settings: Settings = None,
    overwrite: bool = False,
) -> None:
    """Look at a source, and write a commented recipe for it.

    ```sh
    packline init photos -o photos.yaml
    ```

    Args:
        source: A folder, zip, table or store.
        output: The recipe to write. By default recipe.yaml.
        overwrite: Replace that file if it exists.
    """
    from packline.commands.init import write_recipe

    write_recipe(source, output, parse_settings(settings), overwrite=overwrite)
    say(f"Wrote {output}. Look it over, then run: packline pack {shlex.quote(str(output))}")


@app.command(sort_key=1)
def scan(output: str, /, *, json: Json = False) -> Report:
    """List the keys that are missing. Quick: it decodes nothing.

    ```sh
    packline scan out
    ```

    Args:
        output: An output folder, or a store that another tool wrote.
    """
    from packline.commands.check import check_output
    from packline.dataset.key_checks import Depth

    return check_output(output, Depth.SCAN)


@app.command(sort_key=2)
def verify(output: str, /, *, deep: bool = False, json: Json = False) -> Report:
    """Scan, and check every value's checksum.

    ```sh
    packline verify out --deep
    packline verify s3://bucket/out
    ```

    Args:
        output: An output folder, or another tool's store, which has no checksums and so is decoded.
        deep: Decode every record too.
    """
    from packline.commands.check import check_output
    from packline.dataset.key_checks import Depth

    return check_output(output, Depth.DEEP if deep else Depth.VERIFY)


@app.command(sort_key=3)
def repair(
    output: str,
    /,
    *,
    indices: str | None = None,
    splits: str | None = None,
    source: str | None = None,
    recipe: str | None = None,
    workers: str | None = None,
    cluster: str | None = None,
    settings: Annotated[list[str] | None, Parameter(name="--set")] = None,
    json: Json = False,
) -> Report:
    """Remake the records that are missing, damaged or named, from the source.

    ```sh
    packline repair out
    packline repair out --indices 3,7 --source /new/place/photos
    ```

    Args:
        output: An output folder.
        indices: Records to remake in each split even if they are whole, with commas between.
        splits: Repair only these splits, with commas between.
        source: Where the source is now, if it has moved.
        recipe: A recipe whose run section and steps apply. The rest comes from the output itself.
        workers: Worker processes. By default one for each usable core.
        cluster: The address of a Dask scheduler, whose workers then do the work.
        settings: Any key of the run section, as in run.image_seconds=600. May be repeated.
    """
    from packline.launch import launch_repair

    flags = {"run.workers": workers, "run.cluster": cluster}
    overrides = {key: value for key, value in flags.items() if value is not None} | parse_settings(settings)
    return launch_repair(output, parse_indices(indices), parse_names(splits), source, recipe, overrides)


@app.command(sort_key=4)
def inspect(
    output: str, /, *, plot: Path | None = None, html: Path | None = None, json: Json = False
) -> Report:
    """Show the format, splits, counts and fields.

    ```sh
    packline inspect out
    packline inspect old.lmdb --html page.html
    ```

    Args:
        output: An output folder, or a store that another tool wrote.
        plot: Draw the first records into this PNG file.
        html: Write a page that shows the data, like a pack's report.html, into this file.
    """
    from packline.commands.inspect import inspect_output

    report = inspect_output(output)
    if plot:
        from packline.report.plot import plot_records

        plot_records(output, plot)
    if html:
        from packline.commands.inspect_page import write_page

        write_page(output, html)
    return report


@app.command(sort_key=4.1)
def view(output: str, /, *, port: int = 0, exclude: Path | None = None, no_browser: bool = False) -> None:
    """Look through all the records in a browser, and mark those to leave out.

    ```sh
    packline view out
    ```

    Args:
        output: An output folder, or a store that another tool wrote.
        port: The port on loopback. By default any free one.
        exclude: The file that marks go to. By default the output's filter.exclude, or OUTPUT.exclude.txt.
        no_browser: Only print the address.
    """
    from packline.view.serving import serve_viewer

    serve_viewer(output, port, exclude, say, opens_browser=not no_browser)


@app.command(sort_key=4.2)
def audit(
    output: str, /, *, model: str = DEFAULT_MODEL, top: int = DEFAULT_TOP, json: Json = False
) -> Report:
    """Rank likely copies, likely wrong labels and outliers, with a pretrained model. Needs the audit extra.

    ```sh
    packline audit out
    packline audit out --model timm/vit_base_patch14_reg4_dinov2.lvd142m
    ```

    Args:
        output: An output folder, or a store that another tool wrote.
        model: A timm model on the Hugging Face Hub, or a folder that holds one. By default DINOv2 ViT-S/14.
        top: The most to list of each kind. By default 1000.
    """
    from packline.launch import launch_audit

    return launch_audit(output, model, top)


@app.command(sort_key=4.3)
def diff(
    output: str, newer: str | None = None, /, *, examples: int = MOST_EXAMPLES, json: Json = False
) -> Report:
    """Show what differs between two outputs, or since the pack before. It decodes nothing.

    ```sh
    packline diff out
    packline diff last-week today --json
    ```

    Args:
        output: An output folder or a store. Alone, it is compared with what it held before its last change.
        newer: The output or store to compare it with.
        examples: How many records of each kind of change the JSON names. By default 10.
    """
    from packline.commands.diff import diff_outputs

    return diff_outputs(output if newer else None, newer or output, examples)


@app.command(sort_key=5)
def serve(*recipes: Path, port: int = 4200) -> None:
    """Start the Prefect server and UI on loopback, and serve the deployments.

    ```sh
    packline serve photos.yaml --port 4201
    ```

    Args:
        recipes: Your own recipes, each of which becomes a deployment.
        port: The port of the server and the UI.
    """
    from packline.server import serving

    serving.serve(recipes, port)


@app.command(sort_key=6)
def completion(shell: Literal["bash", "zsh", "fish"], /) -> None:
    """Print the script that lets a shell complete commands and flags.

    ```sh
    packline completion fish > ~/.config/fish/completions/packline.fish
    ```

    Args:
        shell: For bash, put `source <(packline completion bash)` in your ~/.bashrc.
    """
    print(app.generate_completion(shell=shell))
    if shell == "zsh":
        # cyclopts only defines the function. This uses it, whether zsh loads the script from fpath or sources it.
        print("compdef _cyclopts_packline packline")
        print('if [[ $funcstack[1] == _packline ]]; then _cyclopts_packline "$@"; fi')


app.command(compat.app)
