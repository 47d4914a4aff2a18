"""The builders that come with the harness, described without importing them."""

import ast
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from harness.zoo.fields import require_choice

_EXPORT_EXTRA = ("torch", "transformers")


@dataclass(frozen=True)
class Builder:
    file: str
    function: str
    libraries: tuple[str, ...]  # Those whose version may change what it builds.

    @property
    def module(self) -> str:
        return f"{__name__}.{self.file}"

    @property
    def target(self) -> str:
        return f"{self.module}:{self.function}"

    @property
    def needs_export(self) -> bool:
        return any(name in _EXPORT_EXTRA for name in self.libraries)

    def check_arguments(self, names: Iterable[str], *, has_base: bool) -> None:
        known, required = _parameters(self.module, self.function)
        if has_base != ("base" in known):
            raise ValueError("this builder takes no `base`" if has_base else "this builder needs a `base`")
        for name in names:
            require_choice(name, known - {"base"}, "argument")
        if missing := required - {"base", *names}:
            raise ValueError(f"the argument {min(missing)!r} is required")

    def code(self) -> list[str]:
        """Comments, layout and other builders are left out, so that editing them rebuilds nothing."""
        return sorted(_code(self.module))

    def versions(self) -> list[str] | None:
        """None if one of its libraries is not installed."""
        from importlib import metadata

        try:
            return [metadata.version(name) for name in self.libraries]
        except metadata.PackageNotFoundError:
            return None


_SEEDED = ("numpy",)
_QUANTISED = ("numpy", "onnx", "onnxruntime")
BUILDERS = {
    "rnn": Builder("rnn", "stack", _SEEDED),
    "resnet": Builder("resnet", "resnet", _SEEDED),
    "classic": Builder("classic", "with_seeded_weights", (*_SEEDED, "onnx")),
    "quantize_dynamic": Builder("quantized", "dynamic", _QUANTISED),
    "quantize_static": Builder("quantized", "static", _QUANTISED),
    "export_image_classifier": Builder("export", "image_classifier", _EXPORT_EXTRA),
    "export_text_encoder": Builder("export", "text_encoder", _EXPORT_EXTRA),
    "export_language_model": Builder("export", "language_model", (*_EXPORT_EXTRA, "onnxscript")),
}


@cache
def _syntax(module: str) -> ast.Module:
    return ast.parse(Path(__file__).parents[3].joinpath(*module.split(".")).with_suffix(".py").read_bytes())


@cache
def _parameters(module: str, function: str) -> tuple[set[str], set[str]]:
    """The names of all its parameters, and of those with no default."""
    functions = {node.name: node for node in _syntax(module).body if isinstance(node, ast.FunctionDef)}
    signature = functions[function].args
    names = [parameter.arg for parameter in signature.args]
    return set(names), set(names[: len(names) - len(signature.defaults)])


def _code(module: str) -> set[str]:
    """A module's code, and that of the modules it imports that decide weights or calibration."""
    tree = _syntax(module)
    imported = (node.module or "" for node in ast.walk(tree) if isinstance(node, ast.ImportFrom))
    helpers = [name for name in imported if name.startswith((f"{__name__}.", "harness.zoo.feeds."))]
    return {ast.unparse(tree)}.union(*map(_code, helpers))
