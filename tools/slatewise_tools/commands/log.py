"""`slatewise log`."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from slatewise.contract.errors import InputError

command = typer.Typer(no_args_is_help=True, help="Read, replay and tidy the decision log.")

Where = Annotated[Path, typer.Argument(metavar="CONFIG", help="A config, or its state folder.")]

_SUMMARY = """
SELECT pipeline, count(DISTINCT slate_id) AS slates, count(DISTINCT user_id) AS users,
    round(avg(explored::INT), 4) AS explored, round(avg(clicked::INT), 4) AS clicked,
    count(DISTINCT slate_id) FILTER (degraded) AS degraded,
    count(DISTINCT slate_id) FILTER (sampled) AS samples,
    strftime(min(time), '%Y-%m-%d %H:%M') AS first, strftime(max(time), '%Y-%m-%d %H:%M') AS last
FROM impressions GROUP BY pipeline ORDER BY pipeline
"""
_DIFFERENCES_SHOWN = 5
_ROWS_SHOWN = 1_000


@command.command()
def summary(config: Where) -> None:
    """Say what the log holds, and how much disk it takes."""
    from slatewise_tools.log.reading import connect, folder_of

    with _state(config) as state, connect(state) as db:
        db.sql(_SUMMARY).show(max_width=160)
        folder = folder_of(state)
        with folder.locked(shared=True):
            sizes = [path.stat().st_size for path in folder.path.rglob("*") if path.is_file()]
        print(f"{sum(sizes) / 1e6:,.1f} MB in {len(sizes)} files under {folder.path}")


@command.command()
def query(
    config: Where,
    sql: Annotated[str, typer.Argument(help="Over decisions, impressions and feedback.")],
    out: Annotated[Path | None, typer.Option(help="Write the result here, as Parquet.")] = None,
) -> None:
    """Run a query with DuckDB."""
    from slatewise_tools.log import connect

    if out is not None and out.suffix != ".parquet":
        raise InputError(f"--out writes Parquet, so name it {out.stem}.parquet")
    with _state(config) as state, connect(state) as db:
        if (result := db.sql(sql)) is None:
            raise InputError("that statement has no result; give a SELECT")
        if out is None:
            result.show(max_rows=_ROWS_SHOWN)
        else:
            result.write_parquet(str(out))


@command.command()
def replay(
    config: Where,
    slate_id: Annotated[str | None, typer.Option("--slate", help="Only this slate.")] = None,
    newest: Annotated[int, typer.Option(min=1, help="How many samples, at most.")] = 1_000,
) -> None:
    """Re-rank sampled decisions again, and fail if any comes out differently."""
    from slatewise_tools.log import samples
    from slatewise_tools.log.replay import replay

    tally = Counter(exact=0, different=0)
    with _state(config) as state:
        for again in replay(state, samples(state, slate_id=slate_id, newest=newest)):
            verdict = "exact" if again.exact else "cut short" if again.cut_short else "different"
            tally[verdict] += 1
            if slate_id or (verdict == "different" and tally[verdict] <= _DIFFERENCES_SHOWN):
                print(again.sample.slate_id)
                print("  served:  ", [(item.id, item.propensity) for item in again.sample.items])
                print("  replayed:", list(zip(again.ids, again.propensities, strict=True)))
    if not tally.total():
        which = f"slate {slate_id} was not" if slate_id else "no decision was"
        raise InputError(f"{which} sampled; `log.sample` sets the share that is")
    print(_counted(tally))
    raise typer.Exit(1 if tally["different"] else 0)


@command.command()
def erase(config: Where, user_ids: list[str]) -> None:
    """Remove users' decisions, samples and feedback from disk. The service may keep running."""
    from slatewise_tools.log import erase

    with _state(config) as state:
        print(f"erased {_counted(erase(state, user_ids))}")
    print("A catalogue holds its own copy of a user's history; ingest again without it.")


@command.command()
def gather(
    config: Where,
    sources: Annotated[list[Path], typer.Argument(help="The state folders of other nodes.")],
) -> None:
    """Copy other nodes' logs into this one. What it holds already is not copied again."""
    from slatewise_tools.log import gather

    with _state(config) as state:
        print(f"added {_counted(gather(sources, state))}")


@command.command()
def compact(config: Where) -> None:
    """Move the journals into Parquet now, as a running service does every hour."""
    from slatewise.contract.settings.log import LogSettings
    from slatewise.decisions.upkeep import compact
    from slatewise.pipeline import releases
    from slatewise_tools.log.reading import folder_of

    with _state(config) as state:
        folder, live = folder_of(state), releases.newest(state)
        settings = releases.settings_of(state, live.versions.config).log if live else LogSettings()
        compact(folder, settings)
        print(f"archived under {folder.path}")


@contextmanager
def _state(config: Path) -> Iterator[Path]:
    """The state folder. A bad query, a damaged file or a full disk prints as one message."""
    import duckdb

    from slatewise.contract.settings import state_of

    try:
        yield config if config.is_dir() else state_of(config)
    except (duckdb.Error, OSError) as error:
        raise InputError(str(error)) from None


def _counted(counts: Mapping[Any, int]) -> str:
    return ", ".join(f"{name}: {count:,}" for name, count in counts.items())
