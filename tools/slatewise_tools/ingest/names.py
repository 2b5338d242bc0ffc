"""Which column of a file plays which part."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from slatewise.contract.columns import TITLE, VECTOR
from slatewise.contract.errors import InputError
from slatewise_tools.ingest.options import Reading

ITEM_ID, USER_ID, CATEGORY = "item_id", "user_id", "category"
WEIGHT, TIMESTAMP = "weight", "timestamp"

_ITEM = "item movieid productid articleid trackid songid bookid videoid contentid sku asin"
_USER = "user customerid visitorid memberid"
_VECTOR = "vectors embedding embeddings"


@dataclass(frozen=True)
class Layout:
    """One kind of file: its parts, each with its other usual spellings. Ids come first."""

    name: str
    ids: tuple[str, ...]
    parts: dict[str, str]

    def spells(self, part: str, name: str) -> bool:
        """Whether `name` is a spelling of `part`."""
        return plain(name) in (plain(part), *self.parts[part].split())

    def is_header(self, cells: Sequence[str], reading: Reading) -> bool:
        """Whether a line's cells name an id column."""
        return any(self.spells(part, _renamed(c, reading)) for part in self.ids for c in cells)

    def assign(self, header: Sequence[str], reading: Reading) -> dict[str, int]:
        """The position of each column that is to be read, by its part or else its own name."""
        names = {
            position: _renamed(name, reading)
            for position, name in enumerate(header)
            if name and not listed(reading.skip, name)
        }
        for part in self.parts:
            found = [at for at, name in names.items() if plain(name) == plain(part)]
            found = found or [at for at, name in names.items() if self.spells(part, name)]
            # Of two names for display the other can stay an attribute; other parts need a choice.
            if len(found) > 1 and part not in (TITLE, CATEGORY):
                first, second = (header[at] for at in found[:2])
                raise InputError(
                    f"both {first!r} and {second!r} could be {part}; choose with "
                    f"--rename '{first}={part}', or --skip one"
                )
            if found:
                names[found[0]] = part
            elif part in self.ids:
                raise InputError(
                    f"no column is {part} among {', '.join(header)[:300]}; "
                    f"name it with --rename COLUMN={part}"
                )
        positions = {name: at for at, name in names.items()}
        for at, name in names.items():
            if positions[name] != at:
                raise InputError(f"two columns are called {name!r}")
        return positions


ITEMS = Layout(
    "item",
    (ITEM_ID,),
    {
        ITEM_ID: f"{_ITEM} id",
        TITLE: "name itemname productname movietitle",
        CATEGORY: "categories genres genre",
        VECTOR: _VECTOR,
    },
)
USERS = Layout("user", (USER_ID,), {USER_ID: f"{_USER} id", VECTOR: _VECTOR})
INTERACTIONS = Layout(
    "interaction",
    (USER_ID, ITEM_ID),
    {
        USER_ID: _USER,
        ITEM_ID: _ITEM,
        WEIGHT: "rating plays playcount count quantity score",
        TIMESTAMP: "time date datetime ts eventtime eventtimestamp createdat",
    },
)


def plain(name: str) -> str:
    """A name without case, spaces or punctuation: `Item ID` is `itemid`."""
    return re.sub(r"[\W_]", "", name).casefold()


def listed(option: Sequence[str], *names: str) -> bool:
    """Whether an option's list of columns holds a column, by any of its names."""
    return not set(map(plain, names)).isdisjoint(map(plain, option))


def _renamed(name: str, reading: Reading) -> str:
    return next((new for old, new in reading.rename.items() if plain(old) == plain(name)), name)
