"""`packline compat`: the command lines of the scripts that packline replaces, spelt as they spelt them."""

from typing import Annotated, Any, Literal

from cyclopts import App, Parameter

from packline.cli.options import Json, MaxRejects, Overwrite, Settings, parse_indices, parse_settings
from packline.report.model import Report

app = App(name="compat", help="Take the flags of a script that packline replaces, and write what it wrote.")


def _flag(name: str, *short: str) -> Parameter:
    """The old spelling, and the one with dashes."""
    return Parameter(name=[*dict.fromkeys([name, name.replace("_", "-")]), *short])


def _overrides(
    flags: dict[str, Any], max_rejects: str | None, settings: list[str] | None, workers: int | None = None
) -> dict[str, Any]:
    """What all the old scripts did, then one command's own keys, then the user's."""
    given = {**flags, "run.max_rejects": max_rejects, "run.workers": workers or None}
    return {
        "resize.exact": True,
        "image.alpha": "drop",
        "image.orientation": "ignore",
        "image.icc": "ignore",
        "image.page": 0,
        "image.extra_bands": "drop",
        "split.group_copies": False,
        "source.version": 2,
        "run.max_rejects": "0",
        **{key: value for key, value in given.items() if value is not None},
        **parse_settings(settings),
    }


@app.command(sort_key=0)
def infinitygan(
    config: str,
    /,
    *,
    n_worker: Annotated[int | None, _flag("--n_worker")] = None,
    img: bool = False,
    train_only: Annotated[bool, _flag("--train_only")] = False,
    scan: bool = False,
    specific_indices: Annotated[str | None, _flag("--specific_indices")] = None,
    n_steps: Annotated[int | None, _flag("--n_steps")] = None,
    max_rejects: MaxRejects = None,
    overwrite: Overwrite = False,
    settings: Settings = None,
    json: Json = False,
) -> Report:
    """InfinityGAN's prepare_data.py. It takes over a store that the script left, whole or half done.

    Args:
        config: The training config, with data_params and train_params.data_size.
        n_worker: Worker processes. By default one for each usable core.
        img: Write folders of PNG files, beside any LMDBs.
        train_only: Leave valid as it is.
        scan: Fill in missing keys, also where the folder has fewer files than the config asks for.
        specific_indices: Records to remake in each split, with commas between.
        n_steps: Add at most so many images to each split.
    """
    from packline.compat.infinitygan import prepare

    flags = {"output.format": "folder" if img else "infinitygan"}
    return prepare(
        config,
        _overrides(flags, max_rejects, settings, n_worker),
        train_only=train_only,
        scan=scan,
        indices=parse_indices(specific_indices),
        steps=n_steps,
        overwrite=overwrite,
    )


@app.command(sort_key=1)
def diffae(
    source: str = "datasets/horse_train_lmdb",
    output: str = "datasets/horse256.lmdb",
    /,
    *,
    size: int = 256,
    max_rejects: MaxRejects = None,
    overwrite: Overwrite = False,
    settings: Settings = None,
    json: Json = False,
) -> Report:
    """diffae's scripts that resize an LSUN category.

    Args:
        source: The LSUN LMDB. By default datasets/horse_train_lmdb.
        output: The LMDB to write. By default datasets/horse256.lmdb.
        size: The edge of the square images. By default 256.
    """
    from packline.launch import launch_pack

    flags = {"output.format": "diffae", "output.single": True, "resize.size": size}
    return launch_pack(None, source, output, _overrides(flags, max_rejects, settings), overwrite)


@app.command(sort_key=2)
def virtex(
    *,
    split: Annotated[Literal["train", "val"], _flag("--split", "-s")],
    data_root: Annotated[str, _flag("--data-root", "-d")] = "datasets/coco",
    batch_size: Annotated[int | None, _flag("--batch-size", "-b")] = None,
    cpu_workers: Annotated[int | None, _flag("--cpu-workers", "-j")] = None,
    short_edge_size: Annotated[int | None, _flag("--short-edge-size", "-e")] = None,
    output: Annotated[str, _flag("--output", "-o")] = "datasets/serialized/coco_train2017.lmdb",
    max_rejects: MaxRejects = None,
    overwrite: Overwrite = False,
    settings: Settings = None,
    json: Json = False,
) -> Report:
    """VirTex's preprocess_coco.py.

    Args:
        split: The split of COCO 2017 to pack.
        data_root: The COCO folder. By default datasets/coco.
        batch_size: Accepted, and has no effect: packline sizes its own chunks.
        cpu_workers: Worker processes. By default one for each usable core.
        short_edge_size: Shrink each image whose short edge is longer than this.
        output: The file to write. By default datasets/serialized/coco_train2017.lmdb.
    """
    from packline.launch import launch_pack

    flags = {
        "source.kind": "coco",
        "source.year": 2017,
        "split.only": split,
        "resize.size": short_edge_size,
        "image.orientation": "apply",
        "output.format": "virtex",
        "output.single": True,
    }
    return launch_pack(
        None, data_root, output, _overrides(flags, max_rejects, settings, cpu_workers), overwrite
    )


@app.command(name="cn-clip", sort_key=3)
def cn_clip(
    *,
    data_dir: Annotated[str, _flag("--data_dir")],
    splits: str,
    lmdb_dir: Annotated[str | None, _flag("--lmdb_dir")] = None,
    max_rejects: MaxRejects = None,
    overwrite: Overwrite = False,
    settings: Settings = None,
    json: Json = False,
) -> Report:
    """Chinese-CLIP's build_lmdb_dataset.py.

    Args:
        data_dir: The folder with each split's _imgs.tsv and _texts.jsonl.
        splits: The splits to pack, with commas between.
        lmdb_dir: The output folder. By default lmdb in the data folder.
    """
    from packline.launch import launch_pack

    flags = {"source.kind": "tsv", "split.only": splits, "output.format": "cn-clip", "output.codec": "copy"}
    output = lmdb_dir or f"{data_dir}/lmdb"
    return launch_pack(None, data_dir, output, _overrides(flags, max_rejects, settings), overwrite)
