"""Each peer has an environment of its own, made when it is first needed."""

import sys
from pathlib import Path

from benchmarks.commands import REPOSITORY, output_of

# Neither may reach for the network, which would also cost it time.
QUIET = {"WANDB_MODE": "disabled", "NO_ALBUMENTATIONS_UPDATE": "1", "LITDATA_DISABLE_VERSION_CHECK": "1"}


def programs_of(peer: str) -> Path:
    """The `bin` folder of an environment that holds what `<peer>.txt` asks for."""
    wanted, folder = Path(__file__).with_name(f"{peer}.txt"), REPOSITORY / ".peers" / peer
    installed = folder / "installed.txt"
    if not installed.exists() or installed.read_text() != wanted.read_text():
        print(f"Installing {peer} in {folder}", file=sys.stderr)
        output_of([sys.executable, "-m", "venv", folder])
        output_of([folder / "bin/pip", "install", "--requirement", wanted])
        installed.write_text(wanted.read_text())
    return folder / "bin"
