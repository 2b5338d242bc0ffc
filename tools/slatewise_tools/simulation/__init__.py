"""Simulated users who drive the real pipeline."""

from slatewise_tools.simulation.run import Simulation, simulate
from slatewise_tools.simulation.users import Behaviour, Population

__all__ = ["Behaviour", "Population", "Simulation", "simulate"]
