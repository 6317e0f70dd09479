"""The Prefect server that the user's settings name, if they name one."""

import os
import re
import tomllib
from pathlib import Path

from packline.core.errors import UsageError
from packline.server.timeout import SilenceTimeout

_ANSWER_SECONDS = 8


def is_probably_configured() -> bool:
    """Guess without importing Prefect, which takes seconds. A wrong guess costs only time."""
    if os.environ.get("PREFECT_API_URL"):
        return True
    try:
        home = Path(os.environ.get("PREFECT_HOME", "~/.prefect")).expanduser()
        profiles = tomllib.loads((home / "profiles.toml").read_text())
        active = os.environ.get("PREFECT_PROFILE") or profiles["active"]
        return bool(profiles["profiles"][active]["PREFECT_API_URL"])
    except (OSError, ValueError, LookupError, TypeError, RuntimeError):
        return False


def configured_url() -> str | None:
    """The API's URL by Prefect's own rules: the environment, its TOML files, then the active profile."""
    try:
        from prefect.settings import get_current_settings

        return get_current_settings().api.url or None
    except ValueError as error:
        # Only the first lines: the rest repeats the value, which may be a secret.
        problem = ": ".join(line.strip() for line in str(error).partition(" [type=")[0].splitlines()[:3])
        raise UsageError(
            f"Prefect can't read its settings ({problem}): check the PREFECT_ variables and your profile."
        ) from None


def without_credentials(url: str) -> str:
    return re.split("[?#]", re.sub(r"^(\w+://)?.*@", r"\1", url))[0]


def check_answers(url: str) -> None:
    """Fail within seconds if nothing is there, where Prefect's own client would retry for minutes."""
    import httpx
    from prefect.client.orchestration import get_client

    from packline.server.settings import override_settings

    otherwise = "or unset PREFECT_API_URL (in the environment or your Prefect profile) to run without it"
    server = f"The Prefect server at {without_credentials(url)}"
    try:
        with (
            override_settings({"client.max_retries": 2}),
            SilenceTimeout(_ANSWER_SECONDS) as silence,
            get_client(silence.httpx_settings(), sync_client=True) as client,
        ):
            # Unlike the health check, this needs the credentials that a run will need.
            client.read_flows(limit=1)
    except httpx.HTTPStatusError as error:
        status = error.response.status_code
        if status in (401, 403):
            fix = "check PREFECT_API_KEY or PREFECT_API_AUTH_STRING"
        elif status == 429:
            fix = "it is busy, so try later"
        elif status < 500:
            fix = "check the address, which for your own server ends in /api"
        else:
            fix = "look at its log"
        raise UsageError(f"{server} answers with HTTP {status}: {fix}, {otherwise}.") from None
    except (httpx.UnsupportedProtocol, httpx.InvalidURL):
        raise UsageError(
            f"{server} has no valid address: write it like http://127.0.0.1:4200/api, {otherwise}."
        ) from None
    except httpx.HTTPError:
        raise UsageError(f"{server} doesn't answer: start it (`packline serve`), {otherwise}.") from None
    except (ValueError, TypeError):
        raise UsageError(
            f"{server} doesn't answer as Prefect does: check the address, {otherwise}."
        ) from None
