"""Change a few of Prefect's settings for a while.

`temporary_settings` would read and validate every setting again, which takes a fifth of a second each time.
"""

from typing import Any

from prefect.context import SettingsContext, get_settings_context


def changed_settings(changes: dict[str, Any]) -> SettingsContext:
    """Keys are dotted, as `client.max_retries`. Values are not converted, so each must have its setting's type."""
    now = get_settings_context()
    settings = now.settings
    for key, value in changes.items():
        settings = _changed(settings, key, value)
    return SettingsContext(profile=now.profile, settings=settings)


def _changed(section: Any, key: str, value: Any) -> Any:
    name, _, rest = key.partition(".")
    old = getattr(section, name)
    return section.model_copy(update={name: _changed(old, rest, value) if rest else value})
