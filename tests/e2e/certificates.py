"""Self-signed certificates, and a service that has one."""

import http.client
import json
import os
import ssl
import subprocess

from harness import KEY, QUICK, Service
from ports import connect


def certify(account, names="DNS:*.sandbox.test", kind="ec -pkeyopt ec_paramgen_curve:P-256"):
    """The settings for a new, self-signed pair, which only `account` can read."""
    folder = account.folder()
    command = f"openssl req -x509 -newkey {kind} -nodes -keyout key -out chain -subj /CN=test"
    arguments = [*command.split(), "-addext", f"subjectAltName={names}"]
    subprocess.run(arguments, cwd=folder, check=True, capture_output=True)
    os.chown(folder / "key", account.uid, -1)
    return {"SANDBOX_TLS_CERT_FILE": folder / "chain", "SANDBOX_TLS_KEY_FILE": folder / "key"}


class SecureService(Service):
    def __init__(self, account, names="DNS:*.sandbox.test", **settings):
        pair = certify(account, names)
        self.chain = pair["SANDBOX_TLS_CERT_FILE"]
        self.trust = ssl.create_default_context(cafile=self.chain)
        super().__init__(account, **QUICK, **pair, **settings)

    def secure(self, connection):
        return self.trust.wrap_socket(connection, server_hostname="api.sandbox.test")

    def send(self, method, path, body=None, headers=None, key=KEY):
        connection = http.client.HTTPConnection("api.sandbox.test", self.port)
        connection.sock = connect(self)
        fields = ({"Authorization": f"Bearer {key}"} if key else {}) | (headers or {})
        connection.request(method, path, json.dumps(body) if type(body) is dict else body, fields)
        return connection
