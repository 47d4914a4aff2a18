"""What decides whether a model from one of our builders can be taken from the cache."""

from harness.zoo.builders import BUILDERS, Builder
from harness.zoo.cache.shelf import digest, shelf_of
from harness.zoo.lock import Pin
from harness.zoo.source_schema import Source


def awaits_export(source: Source, pin: Pin | None) -> bool:
    """Whether fetching it would run torch. This reads no model, and so errs only on a damaged cache."""
    for link in source.chain:
        if (builder := BUILDERS.get(link.builder or "")) and builder.needs_export:
            recipes = our_recipes(builder, digest(pin.sha256) if pin else None)
            if not shelf_of("built", *identity(link)).remembers(recipes[0]):
                return True
    return False


def identity(source: Source) -> tuple[object, ...]:
    return source.builder, source.args, source.label


def our_recipes(builder: Builder, base_hashes: object) -> list[str]:
    """Digests of what decides the result, besides the arguments; the first is the one to look for.

    Without its libraries a builder has no versions to match, and its latest result serves.
    """
    code = builder.code()
    return [digest(code, base_hashes, versions) for versions in (builder.versions(), None)]
