"""Theory cards, FK tables, and the exact predictions made with them."""

from n3fit.theory.assemble import load_observable
from n3fit.theory.card import TheoryCard, find_card, read_card
from n3fit.theory.fktable import FKTable, grid_indices, merge_grids
from n3fit.theory.observable import Observable, common_grid
from n3fit.theory.reader import read_table
from n3fit.theory.recipe import Recipe, find_recipe, find_tables

__all__ = [
    "FKTable",
    "Observable",
    "Recipe",
    "TheoryCard",
    "common_grid",
    "find_card",
    "find_recipe",
    "find_tables",
    "grid_indices",
    "load_observable",
    "merge_grids",
    "read_card",
    "read_table",
]
