"""The masking of the settings that a bundle identifies by a checksum.

Stored bundles depend on it, so it must not change when `redaction` learns a new kind of credential.
"""

from __future__ import annotations

import re
from typing import Any

_USERINFO = re.compile(r"(?<=://)(?:(?<!ssh://)[^/\s'\"]+|[^/\s'\":]*:[^/\s'\"]*)@")
_PARAMETER = re.compile(
    r"([?&][\w-]*(?:token|key|secret|password|signature|sig|credential|auth)=)[^&#\s'\"]+", re.IGNORECASE
)
_NAME = re.compile(r"(^|_)(token|secret|password|passwd|api_?key)$", re.IGNORECASE)


def masked_for_key(data: Any) -> Any:
    """Leaves out common credentials, so that a bundle still fits after they have changed."""
    if isinstance(data, dict):
        return {
            key: "***" if value and isinstance(value, str) and _NAME.search(key) else masked_for_key(value)
            for key, value in data.items()
        }
    if isinstance(data, (list, tuple)):
        return list(map(masked_for_key, data))
    is_url = isinstance(data, str) and "://" in data
    return _PARAMETER.sub(r"\1***", _USERINFO.sub("", data)) if is_url else data
