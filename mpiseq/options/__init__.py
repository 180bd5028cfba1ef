"""Options, each declared once."""

from collections.abc import Mapping
from typing import Any

Settings = Mapping[str, Any]
