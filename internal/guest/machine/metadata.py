# Follows the machine's own tags and spot notice, through IMDSv2.
from __future__ import annotations

import os
from contextlib import closing, suppress
from datetime import datetime
from http.client import HTTPConnection

from host import say
from rules import Facts

HOST = (os.environ.get("AWS_EC2_METADATA_SERVICE_ENDPOINT") or "169.254.169.254").split("//")[-1].strip("/")


# Only a 404 means "not there". http.client knows nothing of proxies, which suits this address.
def request(method: str, path: str, headers: dict[str, str]) -> str:
    with closing(HTTPConnection(HOST, timeout=3)) as connection:
        connection.request(method, "/latest/" + path, headers=headers)
        response = connection.getresponse()
        if response.status not in (200, 404):
            raise OSError
        return response.read().decode() if response.status == 200 else ""


# Whatever cannot be read or understood keeps its last value.
def refresh(facts: Facts) -> None:
    token = {"X-aws-ec2-metadata-token": request("PUT", "api/token", {"X-aws-ec2-metadata-token-ttl-seconds": "60"})}
    if not facts.spot and request("GET", "meta-data/spot/instance-action", token):
        facts.spot = True
        say("spot-notice")
    if facts.hold_on_failure and not facts.address:
        facts.address = " --region ".join(request("GET", "meta-data/" + path, token) for path in ("instance-id", "placement/region"))
    for tag in "deadline", "hold-until", "drain", "claimed":
        text = request("GET", "meta-data/tags/instance/runnerctl:" + tag, token).strip()
        # Every machine has a deadline tag. Without it, tags are off, and a missing hold means nothing.
        if tag == "deadline" and not text:
            return
        with suppress(ValueError):
            moment = text and datetime.fromisoformat(text.replace("Z", "+00:00")).timestamp()
            setattr(facts, tag.replace("-", "_"), moment or 0)
