"""Opening a session. Timer processes import this, so it needs onnxruntime alone."""

from pathlib import Path

import onnxruntime as ort

from harness.errors import InputError
from harness.runtime.settings import Settings

_LEVELS = {
    "off": "ORT_DISABLE_ALL",
    "basic": "ORT_ENABLE_BASIC",
    "extended": "ORT_ENABLE_EXTENDED",
    "layout": "ORT_ENABLE_LAYOUT",
    "all": "ORT_ENABLE_ALL",
}
_FATAL_ONLY = 4  # Errors come as exceptions too.


def require_providers(settings: Settings, present: list[str] | None = None) -> None:
    present = ort.get_available_providers() if present is None else present
    for name in settings.providers:
        if name not in present:
            raise InputError(f"provider {name!r} is not available; available: {', '.join(present)}")


def open_session(
    path: Path, settings: Settings, profile_prefix: Path | None = None, optimized_path: Path | None = None
) -> ort.InferenceSession:
    """A session on exactly the providers asked for, never a fall-back."""
    require_providers(settings)
    options = ort.SessionOptions()
    options.intra_op_num_threads = settings.threads
    options.graph_optimization_level = getattr(ort.GraphOptimizationLevel, _LEVELS[settings.optimization])
    options.log_severity_level = _FATAL_ONLY
    # Idle pool threads would otherwise spin through the other side's turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    if profile_prefix is not None:
        options.enable_profiling = True
        options.profile_file_prefix = str(profile_prefix)
    if optimized_path is not None:
        options.optimized_model_filepath = str(optimized_path)
        data_key = "session.optimized_model_external_initializers_file_name"
        options.add_session_config_entry(data_key, f"{optimized_path.name}.data")
    session = ort.InferenceSession(str(path), options, list(settings.providers), enable_fallback=False)
    require_providers(settings, session.get_providers())
    return session
