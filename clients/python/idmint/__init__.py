"""A client for idmint servers. It hands out a plain sequence from memory, and asks a server for any other key's IDs."""

from ._client import Client
from ._errors import MintError

__all__ = ["Client", "MintError"]
