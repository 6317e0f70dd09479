"""Change a few of Prefect's settings for a while.

`temporary_settings` would read and validate every setting again, which takes a fifth of a second each time.
"""

import re
from pathlib import Path
from typing import Any

from prefect.context import SettingsContext, get_settings_context

_NO_CERTIFICATES = Path(__file__).with_name("no_certificates.pem")


def override_settings(changes: dict[str, Any]) -> SettingsContext:
    """Keys are dotted, as `client.max_retries`. Values are not converted, so each must have its setting's type."""
    now = get_settings_context()
    settings = now.settings
    for key, value in changes.items():
        settings = _change(settings, key, value)
    return SettingsContext(profile=now.profile, settings=settings)


def _change(section: Any, key: str, value: Any) -> Any:
    name, _, rest = key.partition(".")
    old = getattr(section, name)
    return section.model_copy(update={name: _change(old, rest, value) if rest else value})


def skip_certificates_on_loopback() -> SettingsContext:
    """Prefect makes three clients for a task, and each spends 50 ms on loading certificates, even for plain HTTP."""
    url = get_settings_context().settings.api.url or ""
    is_plain = re.match(r"http://(localhost|127\.0\.0\.1)[:/]", url)
    return override_settings({"api.ssl_cert_file": str(_NO_CERTIFICATES)} if is_plain else {})
