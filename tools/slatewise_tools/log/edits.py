"""Changes to a log that are safe while services write to it."""

import shutil
import time
from collections.abc import Iterable
from pathlib import Path

from slatewise.contract.errors import InputError
from slatewise.decisions import archive
from slatewise.decisions.files import Folder, Kind, replacing
from slatewise.decisions.records import COLUMNS
from slatewise_tools.log.reading import attach, folder_of

QUEUED_S = 1.0
"""The longest that a decision waits in a service's memory."""


def erase(state: str | Path, user_ids: Iterable[str]) -> dict[Kind, int]:
    """Remove users' decisions, samples and feedback from disk. Returns how many of each."""
    folder = folder_of(state)
    time.sleep(QUEUED_S)
    erased: dict[Kind, int] = {}
    with folder.locked(), archive.database() as db:
        archive.absorb(db, folder)
        db.execute("CREATE TABLE users AS SELECT unnest(?::VARCHAR[]) AS id", [list(user_ids)])
        decisions, sampled = (
            f"SELECT slate_id, user_id FROM ({archive.archive_rows(kind, folder.archives(kind))})"
            for kind in ("decisions", "samples")
        )
        db.execute(
            f"""CREATE TABLE slates AS SELECT DISTINCT slate_id
            FROM ({decisions} UNION ALL {sampled}) WHERE user_id IN (FROM users)"""
        )
        # Decisions go last: only they say whose the feedback is, should this have to run again.
        for kind in ("feedback", "samples", "decisions"):
            erased[kind] = 0
            for path in folder.archives(kind):
                rows = archive.archive_rows(kind, [path])
                theirs = f"SELECT count(*) FROM ({rows}) SEMI JOIN slates USING (slate_id)"
                if found := archive.scalar(db, theirs):
                    archive.write(db, kind, f"{rows} ANTI JOIN slates USING (slate_id)", path)
                    erased[kind] += found
    return erased


def gather(sources: Iterable[str | Path], into: str | Path) -> dict[Kind, int]:
    """Copy what `into` lacks from other state folders. Returns how many rows of each kind."""
    folders, target = [folder_of(source) for source in sources], Folder(into)
    if any(folder.path.resolve() == target.path.resolve() for folder in folders):
        raise InputError(f"cannot gather {into} into itself")
    target.create()
    added = dict.fromkeys(COLUMNS, 0)
    with archive.database() as db:
        for folder in folders:
            # Replay needs the configs. They are named by their contents, so none can clash.
            for config in folder.state.glob("configs/*.json"):
                if not (copy := target.state / "configs" / config.name).exists():
                    with target.locked(), replacing(copy) as draft:
                        shutil.copyfile(config, draft)
            for kind in COLUMNS:
                # One lock at a time, so that two nodes may gather from each other.
                with folder.locked(shared=True):
                    attach(db, folder, kind, "source")
                with target.locked():
                    archive.absorb(db, target)
                    same = "slate_id, item_id, event, value" if kind == "feedback" else "slate_id"
                    held = archive.archive_rows(kind, target.archives(kind))
                    new = f"SELECT *, '' AS journal FROM source ANTI JOIN ({held}) USING ({same})"
                    if found := archive.scalar(db, f"SELECT count(*) FROM ({new})"):
                        archive.add(db, target, kind, new)
                        added[kind] += found
    return added
