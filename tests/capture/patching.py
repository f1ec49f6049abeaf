"""Shows whether anything replaced a member of some modules and classes."""

import types


def members(owners):
    return {
        (owner.__name__, name): value
        for owner in owners
        for name, value in vars(owner).items()
        if not isinstance(value, types.ModuleType)
    }


def replaced(before, after):
    return [key for key, value in before.items() if after[key] is not value]
