"""Keep what a release wrote and offered, for later versions to be held to.

    python -m tests.promises.keep CHECKOUT

It runs the packline of that checkout, and adds two files to `releases/`, which are never made again.
"""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path


def main(checkout):
    # Before anything imports packline, here or in a child.
    sys.path.insert(0, str(checkout))
    os.environ["PYTHONPATH"] = str(checkout)
    import packline
    from tests.promises import outputs, surface
    from tests.support.served import Serve

    assert Path(packline.__file__).is_relative_to(checkout), f"{checkout} holds no packline"
    commit = subprocess.check_output(
        ["git", "rev-parse", "--short=7", "HEAD"], cwd=checkout, text=True
    ).strip()
    archive = outputs.RELEASES / f"{commit}.tar.xz"
    assert not archive.exists(), f"{commit} is kept already"
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        folder = Path.cwd()
        serve = Serve(folder)
        try:
            serve.launch()
            os.environ.update(serve.env, PREFECT_API_URL=serve.url)
            offered = surface.keep_documented(surface.describe(folder / "surface"), checkout)
            offered["deployments"] = surface.registered(serve)
            outputs.keep(folder / "kept", archive)
        finally:
            serve.kill()
    (outputs.RELEASES / f"{commit}.json").write_text(json.dumps(offered, indent=1) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
