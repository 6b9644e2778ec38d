"""Gets IDs from the idmint service, with Python's standard library alone.

    IDMINT_URL=http://localhost:7070 IDMINT_TOKEN=... python3 examples/next_ids.py KEY [COUNT] [NAME=VALUE...]
"""

import json
import os
import sys
from urllib.error import HTTPError
from urllib.parse import quote, urlencode
from urllib.request import Request, urlopen

URL = os.environ.get("IDMINT_URL", "http://localhost:7070").rstrip("/")
TOKEN = os.environ.get("IDMINT_TOKEN")


class MintError(Exception):
    def __init__(self, problem):
        super().__init__(f"{problem['code']}: {problem['detail']}")
        self.code = problem["code"]
        self.retryable = problem["retryable"]


def next_ids(key, count=1, params=None):
    """The IDs as strings. Trying again after a failure is safe: at worst it leaves a gap."""
    query = urlencode({"count": count, **{f"param.{name}": value for name, value in (params or {}).items()}})
    headers = {"Authorization": f"Bearer {TOKEN}"} if TOKEN else {}
    request = Request(f"{URL}/v1/ids/{quote(key, safe='')}?{query}", method="POST", headers=headers)
    try:
        with urlopen(request, timeout=10) as reply:
            return json.load(reply)["ids"]
    except HTTPError as error:
        if error.headers.get_content_type() != "application/problem+json":
            raise
        raise MintError(json.load(error)) from None


if __name__ == "__main__":
    words = [word for word in sys.argv[1:] if "=" not in word]
    params = dict(word.split("=", 1) for word in sys.argv[1:] if "=" in word)
    if not 1 <= len(words) <= 2:
        sys.exit(__doc__)
    try:
        print("\n".join(next_ids(*words, params=params)))
    except (MintError, OSError) as error:
        sys.exit(str(error))
