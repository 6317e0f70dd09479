"""The `source` section of a recipe."""

from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, field_validator, model_validator

from packline.core.recipe.keys import Affects, Section
from packline.core.recipe.values import Count, Positive

_Level = Annotated[Count, Field(le=255)]
_SHARED_KEYS = (
    "more_paths",
    "settings_by_source",
    "max_bytes",
    "polygons",
    "version",
    "flip_idx",
    "ignore_label",
    "colors",
)
# A source's own keys that are those of the `classes` section.
CLASS_EDIT_KEYS = ("rename", "drop")


class SourceSettings(Section):
    """The keys that every layout has. Any other is an option of the source's layout, which validates it."""

    model_config = ConfigDict(extra="allow")
    # What these keys do shows in the listing, which is hashed.
    affects = Affects.NOTHING

    path: str | None = None
    # Where `path` is given as a list: all but the first.
    more_paths: tuple[str, ...] = ()
    # Where that list has mappings: each source's own keys.
    settings_by_source: tuple[dict[str, Any], ...] = ()
    kind: Annotated[str, Affects.SAVED] = "auto"
    max_bytes: Positive = 1 << 30
    # Outlines stay vertices. Without this they are stored as masks.
    polygons: Annotated[bool, Affects.SAVED] = True
    # The format version by whose rules the source is read. An output of version 2 keeps its splits and fields.
    version: Annotated[Literal[2, 3], Affects.SAVED] = 3
    # Go on without the labels that packline finds and cannot read.
    ignore_labels: bool = False
    # Whether annotations were drawn on the upright picture. None goes by the tool that wrote them.
    upright_boxes: bool | None = None
    flip_idx: tuple[Count, ...] | None = None
    # The classes' names in the order of their labels, or a text file with a name a line.
    classes: str | tuple[str, ...] | None = None
    encoding: str | None = None
    ignore_label: Annotated[Count, Field(le=65535), Affects.SAVED] = 255
    # Of label maps in colour: the colour of label 0, of label 1, and so on.
    colors: Annotated[tuple[tuple[_Level, _Level, _Level], ...] | None, Affects.SAVED] = None

    @model_validator(mode="before")
    @classmethod
    def _spell_out(cls, given: Any) -> Any:
        # Asking for detection is the same as naming no kind, so an output's saved kind still holds.
        if isinstance(given, dict) and given.get("kind") == "auto":
            given = {key: value for key, value in given.items() if key != "kind"}
        if isinstance(given, dict) and isinstance(paths := given.get("path"), list | tuple) and paths:
            each = [one if isinstance(one, dict) else {"path": one} for one in paths]
            if not all("path" in one for one in each):
                raise ValueError("should list paths, or entries such as {path: coco8, classes: coco.names}")
            if len(each) == 1:
                return given | each[0]
            if shared := [key for one in each for key in one if key in _SHARED_KEYS]:
                raise ValueError(f"should have one {shared[0]} for all its paths")
            own = [{key: value for key, value in one.items() if key != "path"} for one in each]
            given = given | {"path": each[0]["path"], "more_paths": [one["path"] for one in each[1:]]}
            return given | {"settings_by_source": own} if any(own) else given
        return given

    @property
    def options(self) -> dict[str, Any]:
        return self.model_extra or {}

    @property
    def is_current(self) -> bool:
        """An output of an earlier version goes on with the fields and splits that it has."""
        return self.version > 2

    @field_validator("flip_idx")
    @classmethod
    def _each_point_once(cls, order: tuple[int, ...] | None) -> tuple[int, ...] | None:
        if order is not None and sorted(order) != list(range(len(order) or 1)):
            raise ValueError("should have each keypoint's number once, counting from 0")
        return order

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str | None) -> str | None:
        try:
            "a".encode(name or "utf-8")
        except (LookupError, ValueError):
            raise ValueError("should name an encoding, such as gbk or windows-1252") from None
        return name


class ResolvedSource(SourceSettings):
    path: str
    classes: tuple[str, ...] | None = None
    # Where this run may unpack what cannot be read in place.
    work: str | None = Field(default=None, exclude=True)

    def __hash__(self) -> int:
        return hash((self.paths, self.work))

    @property
    def paths(self) -> tuple[str, ...]:
        return self.path, *self.more_paths

    def select_source(self, number: int) -> "ResolvedSource":
        """Return the settings of one among several sources. Its kind may be `auto`."""
        # The shared list orders the names of all, so it cannot name the numbers of one.
        alone: dict[str, Any] = {
            "path": self.paths[number],
            "more_paths": (),
            "settings_by_source": (),
            "kind": "auto",
        }
        alone |= {"classes": None} if self.is_current else {}
        own = {key: one for key, one in self.read_own_keys(number).items() if key not in CLASS_EDIT_KEYS}
        return ResolvedSource.model_validate(dict(self) | alone | own)

    def read_own_keys(self, number: int) -> dict[str, Any]:
        return self.settings_by_source[number] if self.settings_by_source else {}
