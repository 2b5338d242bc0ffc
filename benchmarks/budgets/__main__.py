"""python -m benchmarks.budgets [overrun | largest | cost | load | kills] [--short]"""

import argparse
import logging
import tempfile
from pathlib import Path

from benchmarks.budgets import cost, kills, largest, load, overrun
from tests.support.plugins import installed

PARTS = {"overrun": overrun, "largest": largest, "cost": cost, "load": load, "kills": kills}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("part", nargs="?", choices=PARTS, help="all of them, if left out")
parser.add_argument("--short", action="store_true", help="a few calls, to see that it runs")
arguments = parser.parse_args()

# Records are still made, as in service, but not printed over the results.
logging.getLogger().addHandler(logging.NullHandler())
with tempfile.TemporaryDirectory() as folder, installed(Path(folder)):
    for name in [arguments.part] if arguments.part else PARTS:
        print(f"\n{PARTS[name].__doc__}")
        PARTS[name].run(arguments.short)
