"""What each stage of a pack or a repair hands to the next."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from packline.pipeline.staging import PlannedStore, StagedStore
from packline.report.model import Report


@dataclass(frozen=True)
class RejectLimit:
    allowed: int
    # The end of the error message, after the number of rejected items.
    advice: str
    # A warning for a run that has any rejects.
    warning: str | None = None


@dataclass(frozen=True, kw_only=True)
class Plan:
    # The stores that the run checks and reports on.
    names: Sequence[str]
    # Those whose items were chosen from the source, whether or not they are built.
    planned: Sequence[PlannedStore]
    # Those to build.
    staged: Sequence[StagedStore]
    # Those that are up to date, each with its number of rejected items.
    current: Mapping[str, int] = field(default_factory=dict)
    # Stores in another format, which the new ones replace.
    retired: Sequence[str] = ()
    reject_limit: RejectLimit
    overwrite: bool = False
    # Whether the splits may share copies of a picture, which is known only once all are decoded.
    may_leak: bool = False
    # What the report says of the source.
    summary: Report = field(default_factory=dict)
    warnings: Sequence[str] = ()
    problems: Sequence[str] = ()


@dataclass(frozen=True)
class BuildResult:
    plan: Plan
    stores: Mapping[str, StagedStore]
    # By store: the items decoded in this run, and those rejected by the store as it now stands.
    decoded: Counter[str] = field(default_factory=Counter)
    rejected: Mapping[str, int] = field(default_factory=dict)

    @property
    def rejects(self) -> int:
        standing = sum(count for name, count in self.plan.current.items() if name not in self.stores)
        return standing + sum(self.rejected.values())

    @property
    def has_too_many_rejects(self) -> bool:
        return self.rejects > self.plan.reject_limit.allowed

    def with_store(self, store: StagedStore, decoded: int = 0, rejected: int = 0) -> "BuildResult":
        name = store.name
        return BuildResult(
            self.plan,
            {**self.stores, name: store},
            self.decoded + Counter({name: decoded}),
            {**self.rejected, name: rejected},
        )


@dataclass(frozen=True)
class PublishResult:
    built: BuildResult
    warnings: Sequence[str]
    # After a repack.
    changes: Report | None
