"""Three readers in turn, from MinIO with a cold cache: python -m benchmarks.streaming PHOTOS"""

import argparse
import os
import shutil
import tempfile
from pathlib import Path

from benchmarks.commands import SIZE, output_of, packline
from benchmarks.minio import BUCKET, minio
from benchmarks.prefect_server import prefect_environment
from benchmarks.reading import litdata_copy, race
from packline.storage import objects

_SHARD_RECORDS = 500


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder that benchmarks.grow has filled")
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    with (
        tempfile.TemporaryDirectory(prefix="packline-streaming-") as name,
        minio(Path(name, "minio")) as access,
    ):
        folder, out, chunks = Path(name), f"s3://{BUCKET}/out", f"s3://{BUCKET}/chunks"
        os.environ.update(access, XDG_CACHE_HOME=f"{name}/cache", LITDATA_CACHE_DIR=f"{name}/cache")
        environment = prefect_environment(folder / "prefect")
        output_of(packline("pack", args.photos.resolve(), "-o", folder / "lmdb", "--size", SIZE), environment)
        shards = ("--format", "webdataset", "--set", f"output.shard_records={_SHARD_RECORDS}")
        output_of(packline("pack", folder / "lmdb", "-o", out, *shards), environment)
        size = sum(one.size for one in objects.list_objects(f"{out}/train"))
        # Its chunks are as large as the shards.
        objects.upload_tree(
            litdata_copy(folder / "lmdb", size // len(objects.list_names(f"{out}/train"))), chunks
        )
        print(
            f"{size / 1e6:,.0f} MB of shards. packline's cache is a quarter of that, and LitData's is not bounded."
        )
        readers = {"packline loader": [out, str(size // 4)], "LitData": [chunks], "WebDataset": [out]}
        race(readers, args.runs, lambda: shutil.rmtree(folder / "cache", ignore_errors=True))


if __name__ == "__main__":
    main()
