"""Custom operators on their way from the driver to a child process."""

import importlib
import pickle
import sys
from dataclasses import dataclass


@dataclass(frozen=True)
class Operators:
    modules: tuple[str, ...]  # Named in the zoo.
    registered: bytes | None  # By the program that started the run.

    def __bool__(self) -> bool:
        return bool(self.modules or self.registered)

    def install(self) -> None:
        from harness.shapes.custom import CUSTOM_OPERATORS

        if self.registered:
            CUSTOM_OPERATORS.update(pickle.loads(self.registered))
        for module in self.modules:
            importlib.import_module(module)


def registered_operators() -> bytes | None:
    # Nothing can be registered in a module that was never imported, and it is slow to import.
    table = getattr(sys.modules.get("harness.shapes.custom"), "CUSTOM_OPERATORS", None)
    if not table:
        return None
    import cloudpickle

    # By value, since a worker may have no way to import the functions' modules.
    for each in table.values():
        for function in (each.rule, each.macs, each.other):
            if module := sys.modules.get(getattr(function, "__module__", None) or ""):
                cloudpickle.register_pickle_by_value(module)
    return bytes(cloudpickle.dumps(table))
