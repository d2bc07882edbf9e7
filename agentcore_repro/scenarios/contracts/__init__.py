"""What the docs of upstream's manager promise of its settings and methods, where no twin can tell.

A contract is a function that uses a manager as an app would, and states what it expects. It holds only what a right
manager of any design must do: the tests run each on upstream's and on ours.
"""

from importlib import import_module

from ..managers import Unsupported
from ..player import Player, raised
from ..steps import Contract
from .app import App


def hold_to(step: Contract, player: Player) -> None:
    module, _, name = step.name.partition(".")
    contract = getattr(import_module(f"{__name__}.{module}"), name)
    try:
        contract(App(player))
    except Unsupported:
        raise
    except Exception as error:
        player.report([raised(error)])
