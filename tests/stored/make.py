"""Keep a small output of every format, for later versions to open: python -m tests.stored.make

Run it once for each new format version. An archive that has been released is never made again.
"""

import json
import os
import tarfile
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import packline
from packline.dataset.manifest import FORMAT_VERSION
from packline.formats import FORMATS, format_named

COUNT = 3


def pixels(number):
    return np.arange(8 * 8 * 3, dtype=np.uint8).reshape(8, 8, 3) + 20 * number


def write_source(folder):
    folder.mkdir()
    for number in range(COUNT):
        # PPM, whose bytes no library's version changes.
        Image.fromarray(pixels(number)).save(folder / f"{number}.ppm")
        (folder / f"{number}.txt").write_text(f"picture {number}")
        os.utime(folder / f"{number}.ppm", (0, 0))
    return folder


def _anonymous(member):
    member.mtime, member.uname, member.gname = 0, "", ""
    return None if member.name.endswith((".work", "report.json", "report.html")) else member


def main():
    path = Path(__file__).parent / f"v{FORMAT_VERSION}.tar.xz"
    with tempfile.TemporaryDirectory() as scratch, tarfile.open(path, "x:xz") as archive:
        source = write_source(Path(scratch, "source"))
        for name in filter(lambda name: format_named(name).writer, FORMATS):
            output = Path(scratch, name)
            packline.pack(
                source,
                output=output,
                overrides={"output": {"format": name, "codec": "png"}, "resize.size": 8},
            )
            manifest = output / "manifest.json"
            manifest.write_text(manifest.read_text().replace(json.dumps(str(source)), '"/data/source"'))
            archive.add(output, name, filter=_anonymous)


if __name__ == "__main__":
    main()
