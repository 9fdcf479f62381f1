"""Turn what the user asked for into every setting of a run.

Settings travel as flat dictionaries with dotted keys. Later layers win: the defaults, the size and
the model, a reused generator's own settings, a --config file, --set, and the other flags.
"""

from dialaug.recipe.defaults import resolve
from dialaug.recipe.keys import KEYS, Facts, Flat, Recipe
from dialaug.recipe.requests import checked, overridden, read_config

__all__ = ["KEYS", "Facts", "Flat", "Recipe", "checked", "overridden", "read_config", "resolve"]
