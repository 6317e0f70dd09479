"""Make small sources, and sort what they yield."""

import io
import json
import tarfile
import zipfile
from dataclasses import dataclass

from packline.core.items import IgnoredFiles, Item, ItemWarning, SkippedFile, SourceWarning
from packline.core.recipe.source import SourceSettings
from packline.sources import load_layout
from packline.sources.detection import detect_kind
from packline.sources.unused_files import WarningGroups

# Sources never decode, so the first bytes of a JPEG stand for one.
JPEG = b"\xff\xd8\xff\xe0 stands for a photo"


def write(root, files):
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def write_zip(path, files, compression=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content, compression)
    return path


def write_tar(path, members, mode="w"):
    with tarfile.open(path, mode) as archive:
        for name, data in members:
            info = tarfile.TarInfo(name)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return path


def json_lines(*objects):
    return "".join(json.dumps(each, ensure_ascii=False) + "\n" for each in objects)


@dataclass
class Listing:
    source: object
    findings: list

    def of(self, kind):
        return [finding for finding in self.findings if isinstance(finding, kind)]

    @property
    def good(self):
        return {item.id: item for item in self.of(Item) if not item.problem}

    @property
    def fields(self):
        return {id: item.fields for id, item in self.good.items()}

    @property
    def places(self):
        """Each item's split and class."""
        return {id: (item.split, item.fields.get("class")) for id, item in self.good.items()}

    def objects(self, id):
        """Each object's class and box, in the source's own units."""
        fields = self.fields[id]
        boxes = ([round(value, 4) for value in box] for box in fields["boxes"])
        return list(zip(fields["classes"], boxes, strict=True))

    @property
    def bad(self):
        return {item.id: str(item.problem) for item in self.of(Item) if item.problem}

    @property
    def ignored(self):
        return sum(finding.count for finding in self.of(IgnoredFiles | SkippedFile))

    @property
    def notices(self):
        unread = WarningGroups()
        for warning in self.of(ItemWarning):
            unread.add(warning)
        return " ".join([notice.message for notice in self.of(SourceWarning)] + unread.warnings())

    def read(self, id):
        """As a worker does, with a location that went through JSON."""
        item = self.good[id]
        return self.source.read(json.loads(json.dumps(item.location)), item.fingerprint)


def listed(kind, path, skip=(), **settings):
    kind = detect_kind(path) if kind == "auto" else kind

    def build():
        return load_layout(kind)(path, SourceSettings(**settings))

    return Listing(build(), list(build().list_items(frozenset(skip))))
