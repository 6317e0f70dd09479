"""Watch, and disturb, the real decodes in every worker process."""

import os
from pathlib import Path

# A picture that ends in one of these still decodes, and makes a watched worker misbehave.
CRASHES, HANGS, WAITS = b"#crashes", b"#hangs", b"#waits"
# A watched worker that opens a file whose name ends so waits for ever.
NEVER_OPENS = "-stuck.jpg"


class Spy:
    def __init__(self, folder, monkeypatch):
        self.folder = folder
        site = str(Path(__file__).parent / "spy_site")
        monkeypatch.setenv("PYTHONPATH", os.pathsep.join(filter(None, [site, os.environ.get("PYTHONPATH")])))
        monkeypatch.setenv("SPY_FOLDER", str(folder))

    def take_decodes(self):
        """The SHA-1 of each file that was decoded since the last call."""
        log = self.folder / "decodes"
        decodes = log.read_text().split() if log.exists() else []
        log.unlink(missing_ok=True)
        return decodes

    def waiting_workers(self):
        """The process ids of the workers that have come to a WAITS picture."""
        return [int(path.suffix[1:]) for path in self.folder.glob("waiting.*")]

    def release(self):
        """Let WAITS pictures pass, from now on."""
        (self.folder / "released").touch()

    def hold(self):
        """Make them wait again."""
        for path in [*self.folder.glob("waiting.*"), *self.folder.glob("released")]:
            path.unlink()
