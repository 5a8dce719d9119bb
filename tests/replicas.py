"""A deployment of several replicas, with a shared controller, on the servers of services.py."""

import http.client
import signal
from contextlib import ExitStack, closing, suppress

from harness import PATIENCE, QUICK, Daemon, Response, Service, wait_for
from services import free_port

TOKEN = "a-token-that-is-in-no-log"


class Controller(Daemon):
    """`berth controller`, ready to answer. start() brings it back on the same port."""

    def __init__(self, account, backend="local", **settings):
        super().__init__(account)
        self.backend = backend
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.state = account.folder()
        self._settings = {
            "SANDBOX_STATE_DIR": self.state,
            "SANDBOX_CONTROLLER_TOKEN": TOKEN,
            **settings,
        }
        self.start()

    def start(self):
        options = (f"--backend={self.backend}", f"--listen=127.0.0.1:{self.port}")
        self._launch("controller", *options, ready=self._answers, env=self._settings)

    def _answers(self):
        with suppress(ConnectionError):
            return self.request("GET", "/healthz").status == 200

    def request(self, method, path, body=None, token=TOKEN):
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)) as link:
            link.request(method, path, body, {"Authorization": f"Bearer {token}"} if token else {})
            response = link.getresponse()
            return Response(response.status, response.headers, response.read())

    def settings(self):
        return {"SANDBOX_CONTROLLER_URL": self.url, "SANDBOX_CONTROLLER_TOKEN": TOKEN}


class Replica(Service):
    """A service that can also be held still, as by a stalled machine."""

    def __exit__(self, *details):
        self.resume()
        super().__exit__(*details)

    @property
    def alive(self):
        return self.process.poll() is None

    @property
    def ready(self):
        return self.request("GET", "/readyz").status == 200

    def pause(self):
        self.process.send_signal(signal.SIGSTOP)

    def resume(self):
        self.process.send_signal(signal.SIGCONT)


class Cluster:
    """A controller and its replicas, all ready. A `with` stops them, and checks how they ended.

    `settings` go to all of them. Without an object store, the blobs are kept in Valkey.
    """

    def __init__(self, account, valkey, postgres, object_store=None, replicas=2, **settings):
        self.account = account
        self.valkey, self.postgres, self.object_store = valkey, postgres, object_store
        self.replicas = []
        with ExitStack() as self._stack:
            self.controller = self._stack.enter_context(Controller(account, **QUICK | settings))
            self.settings = {
                **QUICK,
                **valkey.settings(),
                **postgres.settings(),
                "SANDBOX_WORKSPACE_BACKEND": "redis",
                **(object_store.settings() if object_store else {}),
                **self.controller.settings(),
                **settings,
            }
            for _ in range(replicas):
                self.add_replica()
            self._stack = self._stack.pop_all()

    def __enter__(self):
        return self

    def __exit__(self, *details):
        self._stack.__exit__(*details)

    def add_replica(self, ready=True, **changes):
        """Starts another, also in place of one that has ended. Those stay in `replicas`."""
        replica = self._stack.enter_context(Replica(self.account, **self.settings | changes))
        self.replicas.append(replica)
        if ready:
            wait_for(lambda: replica.ready, "the replica to be ready")
        return replica

    @property
    def alive(self):
        return [replica for replica in self.replicas if replica.alive]
