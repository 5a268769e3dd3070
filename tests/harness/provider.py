"""A stand-in for an OAuth identity provider, on loopback. `openssl` makes its keys and signs."""

import base64
import json
import ssl
import subprocess
import threading
import time
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Self

from .certificates import Credential
from .ports import HOST

ISSUER = "https://login.example.com"
AUDIENCE = "bobbin"


def secret_of(name: str) -> str:
    """Every test user's password, or client secret."""
    return f"{name}-secret"


def _encode(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def _openssl(*args: str | Path, stdin: bytes = b"") -> bytes:
    return subprocess.run(["openssl", *args], input=stdin, capture_output=True, check=True).stdout


class Provider:
    """Serves its key at `jwks_url`, and tokens for the client credentials grant at `token_url`."""

    def __init__(self, directory: Path, certificate: Credential | None = None) -> None:
        self.token_seconds = 600
        self._directory = directory
        self._keys: list[Path] = []
        self.rotate()
        provider = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                self._reply(HTTPStatus.OK, provider.jwks())

            def do_POST(self) -> None:
                form = self.rfile.read(int(self.headers["Content-Length"]))
                pair = base64.b64decode(self.headers["Authorization"].split()[1]).decode()
                name, secret = pair.split(":")
                if secret != secret_of(name) or b"grant_type=client_credentials" not in form:
                    self._reply(HTTPStatus.UNAUTHORIZED, {"error": "invalid_client"})
                    return
                token, seconds = provider.token(name), provider.token_seconds
                self._reply(HTTPStatus.OK, {"access_token": token, "expires_in": seconds})

            def _reply(self, status: HTTPStatus, content: object) -> None:
                body = json.dumps(content).encode()
                self.send_response(status)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_: object) -> None:
                pass

        self._server = ThreadingHTTPServer((HOST, 0), Handler)
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate.certificate, certificate.key)
            self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        url = f"http{'s' if certificate else ''}://{HOST}:{self._server.server_port}"
        self.jwks_url, self.token_url = f"{url}/jwks", f"{url}/token"

    def rotate(self) -> None:
        """Replaces the key with one of another id."""
        key = self._directory / f"provider-{len(self._keys)}.key"
        _openssl("genrsa", "-out", key, "2048")
        self._keys.append(key)

    def jwks(self) -> object:
        key = self._keys[-1]
        modulus = _openssl("rsa", "-in", key, "-noout", "-modulus").decode().partition("=")[2]
        numbers = {"n": _encode(bytes.fromhex(modulus)), "e": "AQAB"}
        return {"keys": [{"kty": "RSA", "use": "sig", "alg": "RS256", "kid": key.stem, **numbers}]}

    def token(self, name: str) -> str:
        key, now = self._keys[-1], int(time.time())
        times = {"iat": now, "exp": now + self.token_seconds}
        parts = (
            {"alg": "RS256", "typ": "JWT", "kid": key.stem},
            {"sub": name, "iss": ISSUER, "aud": AUDIENCE, "scope": "kafka", **times},
        )
        signed = ".".join(_encode(json.dumps(part).encode()) for part in parts)
        signature = _openssl("dgst", "-sha256", "-sign", key, stdin=signed.encode())
        return f"{signed}.{_encode(signature)}"

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()
