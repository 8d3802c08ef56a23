"""What manifests take from the operator's own set-up."""

import hashlib
import hmac
from dataclasses import dataclass, field
from typing import Literal

from pulumi_dask_operator.runtime.objects import Object


@dataclass(frozen=True, kw_only=True)
class Settings:
    key: bytes = field(repr=False)
    cluster_domain: str = "cluster.local"

    def token(self, cluster: Object, purpose: Literal["control", "leave"]) -> str:
        """Derived, so that no Secret is needed in a team's namespace. A scheduler is given only its hash."""
        return hmac.new(self.key, f"{purpose}:{cluster.uid}".encode(), hashlib.sha256).hexdigest()

    def host(self, service: str, namespace: str) -> str:
        return f"{service}.{namespace}.svc.{self.cluster_domain}"
