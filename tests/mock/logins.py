"""Subscription logins for the mock provider: each refresh token works once, as the real ones do.

A login begins with the refresh token `refresh-token-0-NAME` and an access token that has expired.
"""

import base64
import json
import ssl
import subprocess
import threading
import time
from pathlib import Path

from wires import Json

# Claude Code renews its login at a fixed address, so the mock is also its proxy, and answers under these names.
HOSTS = ("platform.claude.com", "api.anthropic.com", "gateway.test")
# Long enough for CLIs that start together to ask together.
RENEWAL_SECONDS = 0.3
LIFETIME_SECONDS = 3600
ACCOUNT = {"chatgpt_account_id": "account", "chatgpt_plan_type": "plus", "chatgpt_user_id": "user"}


def jwt(claims: Json) -> str:
    parts = [json.dumps(part).encode() for part in ({"alg": "none"}, claims, "signature")]
    return ".".join(base64.urlsafe_b64encode(part).decode().rstrip("=") for part in parts)


class Logins:
    def __init__(self, folder: str) -> None:
        """Writes `mock.pem`, the certificate that a CLI has to trust, in `folder`."""
        certificate, key = Path(folder, "mock.pem"), Path(folder, "mock.key")
        names = ",".join(f"DNS:{host}" for host in HOSTS)
        request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=mock", "-days", "1"]
        files = ["-addext", f"subjectAltName={names}", "-out", str(certificate), "-keyout", str(key)]
        subprocess.run([*request, "-addext", "basicConstraints=CA:FALSE", *files], check=True, capture_output=True)
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(certificate, key)
        self.renewals: dict[str, int] = {}
        self.access_tokens: set[str] = set()
        self.lock = threading.Lock()

    def renew(self, refresh_token: str) -> tuple[int, Json]:
        number, _, name = refresh_token.removeprefix("refresh-token-").partition("-")
        expires = int(time.time()) + LIFETIME_SECONDS
        access = jwt({"exp": expires, "jti": refresh_token, "https://api.openai.com/auth": ACCOUNT})
        with self.lock:
            unused = number == str(self.renewals.get(name, 0))
            if unused:
                self.renewals[name] = int(number) + 1
                self.access_tokens.add(access)
        time.sleep(RENEWAL_SECONDS)
        if not unused:
            return 400, {"error": "invalid_grant", "code": "refresh_token_reused"}
        return 200, {
            "access_token": access,
            "id_token": access,
            "refresh_token": f"refresh-token-{int(number) + 1}-{name}",
            "expires_in": LIFETIME_SECONDS,
            "scope": "user:inference user:profile",
        }

    def accepts(self, authorization: str) -> bool:
        return authorization.removeprefix("Bearer ") in self.access_tokens
