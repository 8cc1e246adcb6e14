"""Keeps the record of the physical bounds that a run has left."""

from pathlib import Path

from aquaplanet.grid import Grid
from cam_mods.bounds import Breach
from hybridcam.departures import Departure, read_departures, remove_departures, write_departures


class DepartureLog:
    def __init__(self, folder: Path, grid: Grid, step: int) -> None:
        """Return to the state after `step`. The steps after a checkpoint will be taken, and checked, again."""
        self._folder, self._grid = folder, grid
        stored = read_departures(folder)
        self._first = [departure for departure in stored.first if departure.step <= step]
        if not step or stored.are_all or self._first:
            write_departures(folder, self._first)
        else:  # the steps so far are unknown, and an empty record would vouch for them
            remove_departures(folder)

    def add(self, step: int, breaches: list[Breach]) -> None:
        for bound, column, level, value in breaches:
            if all(departure.bound != bound for departure in self._first):
                self._first.append(Departure(bound, step, *self._grid.place(column), level, value))
                write_departures(self._folder, self._first)
