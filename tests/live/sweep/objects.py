"""Writes the tokens, policies, keys and secrets of reference/objects.hcl through the APIs."""

import json
import uuid
from collections.abc import Callable
from typing import Any

from harness.api import Api, Json
from kit.hcl_lines import Entry

AUTH_METHOD = "nomad-workloads"


def settings(block: Entry) -> Json:
    return {it.key: settings(it) if it.value is None else json.loads(it.value) for it in block.body}


class Objects:
    def __init__(self, nomad: Api, consul: Api, vault: Api, nomad_ca: str) -> None:
        self.nomad, self.consul, self.vault, self.nomad_ca = nomad, consul, vault, nomad_ca

    def write(self, block: Entry) -> None:
        self._kind(block)(block.label or "", block)

    def delete(self, block: Entry) -> None:
        self._kind(block)(block.label or "", None)

    def _kind(self, block: Entry) -> Callable[[str, Entry | None], None]:
        """Each kind has a method that writes an object, or deletes it if it gets no block."""
        method: Callable[[str, Entry | None], None] = getattr(self, f"_{block.key}")
        return method

    def _consul_policy(self, name: str, block: Entry | None) -> None:
        body = {"Rules": block.text()} if block else None
        self._by_id("/v1/acl/policies", "/v1/acl/policy", {"Name": name}, body)

    def _consul_role(self, name: str, block: Entry | None) -> None:
        body = _linked(block) if block else None
        self._by_id("/v1/acl/roles", "/v1/acl/role", {"Name": name}, body)

    def _consul_token(self, secret: str, block: Entry | None) -> None:
        ids = {"AccessorID": str(uuid.uuid5(uuid.NAMESPACE_OID, secret))}
        body = _linked(block) | {"SecretID": secret} if block else None
        self._by_id("/v1/acl/tokens", "/v1/acl/token", ids, body, "AccessorID")

    def _consul_auth_method(self, name: str, block: Entry | None) -> None:
        trust = {"JWKSCACert": self.nomad_ca}
        body = {"Type": "jwt", "Config": settings(block) | trust} if block else None
        self._by_id("/v1/acl/auth-methods", "/v1/acl/auth-method", {"Name": name}, body, "Name")

    def _consul_binding_rule(self, name: str, block: Entry | None) -> None:
        body = settings(block) | {"AuthMethod": AUTH_METHOD} if block else None
        self._by_id("/v1/acl/binding-rules", "/v1/acl/binding-rule", {"Description": name}, body)

    def _consul_intention(self, name: str, block: Entry | None) -> None:
        path, body = "/v1/connect/intentions", settings(block) if block else None
        self._by_id(path, path, {"Description": name}, body, create="POST")

    def _consul_key(self, key: str, block: Entry | None) -> None:
        _write(self.consul, f"/v1/kv/{key}", block and settings(block).get("value", "").encode())

    def _vault_policy(self, name: str, block: Entry | None) -> None:
        _write(self.vault, f"/v1/sys/policies/acl/{name}", block and {"policy": block.text()})

    def _vault_auth_method(self, path: str, block: Entry | None) -> None:
        if not block or f"{path}/" not in self.vault.get("/v1/sys/auth"):
            _write(self.vault, f"/v1/sys/auth/{path}", block and {"type": "jwt"})
        if block:
            config = settings(block) | {"jwks_ca_pem": self.nomad_ca}
            self.vault.put(f"/v1/auth/{path}/config", config)

    def _vault_role(self, name: str, block: Entry | None) -> None:
        path = f"/v1/auth/jwt-nomad/role/{name}"
        self.vault.call("DELETE", path)  # or a dropped setting would stay
        if block:
            self.vault.put(path, settings(block))

    def _vault_secret(self, path: str, block: Entry | None) -> None:
        _write(self.vault, f"/v1/kv/data/{path}", block and {"data": settings(block)})

    def _nomad_policy(self, name: str, block: Entry | None) -> None:
        job = {"Namespace": "default", "JobID": "report"}
        body = block and {"Name": name, "Rules": block.text(), "JobACL": job}
        _write(self.nomad, f"/v1/acl/policy/{name}", body)

    def _nomad_variable(self, path: str, block: Entry | None) -> None:
        _write(self.nomad, f"/v1/var/{path}", block and {"Items": settings(block)})

    def _by_id(
        self,
        listing: str,
        path: str,
        name: Json,
        body: Json | None,
        id_field: str = "ID",
        create: str = "PUT",
    ) -> None:
        """For Consul's objects that are changed and deleted by an ID, which the list gives."""
        known = [it[id_field] for it in self.consul.get(listing) if name.items() <= it.items()]
        if known:
            _write(self.consul, f"{path}/{known[0]}", None if body is None else name | body)
        elif body is not None:
            self.consul.call(create, path, name | body)


def _linked(block: Entry) -> Json:
    return {"Policies": [{"Name": name} for name in settings(block).get("Policies", [])]}


def _write(api: Api, path: str, body: Any) -> None:
    api.call("DELETE" if body is None else "PUT", path, body)
