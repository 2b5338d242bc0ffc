"""What the user may say about the files, and what ingest says back."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Reading:
    """How to read files. Columns go by their names in the file."""

    separator: str | None = None
    encoding: str | None = None
    quotes: bool = True
    decimal: str | None = None
    date_format: str | None = None
    rename: Mapping[str, str] = field(default_factory=dict)
    skip: Sequence[str] = ()
    text: Sequence[str] = ()
    lists: Sequence[str] = ()


@dataclass
class FileReport:
    """What became of one file."""

    path: Path
    kept: int = 0
    dropped: Counter[str] = field(default_factory=Counter)
    """How many rows were dropped, by reason."""
    examples: dict[str, str] = field(default_factory=dict)
    columns: dict[str, str] = field(default_factory=dict)
    """What each column was read as."""

    def drop(self, reason: str, count: int, example: object = None) -> None:
        """Count dropped rows."""
        if count:
            self.dropped[reason] += count
            if example is not None:
                self.examples.setdefault(reason, repr(str(example)[:60]))

    def lines(self) -> list[str]:
        """The report as text."""
        read = ", ".join(f"{name} ({kind})" for name, kind in self.columns.items())
        return [f"{self.path.name}: kept {self.kept:,} rows", f"  columns: {read}"] + [
            f"  dropped {count:,}: {reason}"
            + (f", such as {self.examples[reason]}" if reason in self.examples else "")
            for reason, count in self.dropped.items()
        ]
