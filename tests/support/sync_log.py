"""Log each sync and each rename of a process, by inode."""

import os
import sys
from pathlib import Path


def install(log):
    # Each file is kept open, so that its inode cannot go to a later one.
    def note(kind, descriptor):
        with open(log, "a") as file:
            file.write(f"{kind} {os.fstat(descriptor).st_ino}\n")

    def logged_fsync(descriptor, fsync=os.fsync):
        fsync(descriptor)
        note("sync", os.dup(descriptor))

    def on_event(event, arguments):
        if event == "os.rename":
            note("rename", os.open(arguments[0], os.O_RDONLY))
        elif event == "ctypes.dlsym" and arguments[1] == "syncfs":
            # That call syncs every file there is.
            for path in Path(log).parent.glob("out/.work/stages/*/store/*"):
                note("sync", os.open(path, os.O_RDONLY))

    os.fsync = logged_fsync
    sys.addaudithook(on_event)
