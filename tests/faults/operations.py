"""Operations on sessions. Each prepares, acts under a fault, judges what it sees, and tidies up."""

import http.client
from contextlib import suppress

from storage import Session

# What confines a cell. A fault may stop the cell, but never let it run with less.
CONFINEMENT = """
grep -E '^(Uid|Gid|Groups|Cap|NoNewPrivs|Seccomp|Umask)' /proc/self/status
cat /proc/self/{cgroup,limits,oom_score_adj}; echo /proc/self/fd/* $HOSTNAME $PWD
while read -r _ _ _ _ at how _; do echo $at $how; done </proc/self/mountinfo
"""
# The same for a kernel, which no fault may leave with a descriptor of the zygote's.
KERNEL_CONFINEMENT = """
import os, re
def read(name): return open(f"/proc/self/{name}").read()
print(re.findall(r"(?m)^(?:Uid|Gid|Groups|Cap|NoNewPrivs|Seccomp|Umask).*", read("status")))
print(*map(read, ("cgroup", "limits", "oom_score_adj")), os.uname().nodename, os.getcwd())
print([line.split()[4:6] for line in read("mountinfo").splitlines()])
links = [f"/proc/self/fd/{fd}" for fd in os.listdir("/proc/self/fd")]
print(sorted({os.readlink(one).partition(":[")[0] for one in links if os.path.exists(one)}))
"""
STATE = "stat -c '%n %a %u %Y %F' * d/*; cat small link d/*; cksum large holes"


def write(version):
    """Changes a chunk that is a row and one that is a blob, a link, a mode and a sparse file;
    deletes a file."""
    return (
        f"rm -rf d; mkdir d; echo {version} | tee small >d/{version}; ln -sf d/{version} link;"
        f"chmod 640 small; seq {version} 20000 >large; cp small holes; truncate -s 64K holes;"
        f"cat small >>holes; touch -hd @{version} * d/*"
    )


def answer(request, *args):
    """The response, or None if the connection was dropped."""
    with suppress(ConnectionError, http.client.HTTPException):
        return request(*args)


def succeeded(response, fault):
    """Anything else must be a clear error, and have a fault for its cause."""
    if response is not None and response.status < 300:
        return True
    assert fault.call, response
    if response is None:
        assert fault.target == "service", "the connection was dropped"
    else:
        assert response.status >= 500 or response.status in (409, 413, 429), response
        error = response.json.get("error", response.json)  # E2B's errors are bare
        assert error["code"] and error["message"], response
    return False


class Operation:
    """`attempt(inject)` acts within `with inject() as fault`, and leaves no worker or session."""

    involves = ("service", "guest", "messages")  # so a sweep of these must strike
    language, probe, again = "bash", CONFINEMENT, "echo again"

    def __init__(self, rig):
        self.rig = rig
        self.confinement = rig.service.output(self.probe, self.language)
        rig.await_rest()

    def warm(self, count):
        assert self.rig.keep_warm(count).status == 200
        self.rig.await_pool(idle=count, allocated=count)

    def stored_session(self):
        """Returns it, and what STATE prints in it."""
        session = Session(self.rig)
        state = session.output(f"{write(1)}; {STATE}")
        session.store()
        return session, state

    def open_turn(self, session):
        return session.request("POST", "/turns", {"open": True})

    def call(self, session, turn, code):
        body = {"language": self.language, "code": code, "session": session.name, "turn": turn}
        return self.rig.request("POST", "/v1/run", body, {"Berth-Member": session.member})

    def end_turn(self, session, turn):
        return session.request("POST", f"/turns/{turn}/end", {"outcome": "ok"})


class Create(Operation):
    involves = (*Operation.involves, "controller", "postgres")

    def attempt(self, inject):
        with inject() as fault:
            response = answer(self.rig.keep_warm, 1)
            if response and response.status == 200:
                self.rig.await_pool(idle=1, allocated=1)
        succeeded(response, fault)
        assert self.rig.keep_warm(1).status == 200
        session = Session(self.rig)
        self.check_worker(session, fault)
        assert self.rig.keep_warm(0).status == 200
        session.delete()

    def check_worker(self, session, fault):
        assert session.output(self.probe, self.language) == self.confinement


class Run(Operation):
    def attempt(self, inject):
        session = Session(self.rig)
        turn = self.open_turn(session).json["turn"]
        self.rig.await_pool(leased=1, allocated=1)
        with inject() as fault:
            response = answer(self.call, session, turn, self.probe)
        if succeeded(response, fault):
            reply = response.json
            if reply["status"] == "ok":
                assert reply["stdout"] == self.confinement, reply
            else:
                assert fault.call and (reply["stderr"] or reply["error"]["value"]), reply
        again = self.call(session, turn, self.again)
        assert not succeeded(again, fault) or again.json["stdout"] == "again\n", again
        succeeded(self.end_turn(session, turn), fault)
        session.delete()


class InPython:
    language, probe, again = "python", KERNEL_CONFINEMENT, "print('again')"


class CreatePython(InPython, Create):
    involves = ("controller", "zygote")
    has_started_cold = False

    def check_worker(self, session, fault):
        """Without its forked kernel a worker starts one by itself. That is slow, and the same
        whatever the fault, so it is tried once."""
        self.rig.await_pool(idle=1)
        if not self.rig.has_kernel():
            if self.has_started_cold:
                assert session.output("echo here") == "here\n"
                return
            self.has_started_cold = True
        reply = session.call(self.probe, self.language).json
        if reply["status"] != "ok":  # The kernel was still dying of the fault.
            assert fault.call and (reply["stderr"] or reply["error"]["value"]), reply
            reply = session.run(self.probe, self.language)
        assert reply["stdout"] == self.confinement


class RunPython(InPython, Run):
    involves = ("guest", "messages")


class Commit(Operation):
    involves = (*Operation.involves, "postgres", "s3")

    def __init__(self, rig):
        super().__init__(rig)
        self.new = rig.service.output(f"{write(2)}; {STATE}", "bash")

    def attempt(self, inject):
        session = Session(self.rig)
        old = session.output(f"{write(1)}; {STATE}")
        turn = self.open_turn(session).json["turn"]
        assert self.call(session, turn, write(2)).json["status"] == "ok"
        self.rig.await_pool(leased=1, allocated=1)
        with inject() as fault:
            response = answer(self.end_turn, session, turn)
        committed = succeeded(response, fault) and response.json["committed"]
        if response and response.status == 200 and not committed:
            assert fault.call and response.json["commit_error"], response
        if not response or response.status != 200:
            self.end_turn(session, turn)  # The request may not have got that far.
        copy = session.fork()
        session.delete()
        assert copy.output(STATE) in ((self.new,) if committed else (old, self.new))
        copy.delete()


class Restore(Operation):
    involves = Commit.involves

    def attempt(self, inject):
        session, state = self.stored_session()
        self.warm(1)
        with inject() as fault:
            response = answer(self.open_turn, session)
        assert self.rig.keep_warm(0).status == 200
        if succeeded(response, fault):
            turn = response.json["turn"]
            seen = self.call(session, turn, STATE)
            assert not succeeded(seen, fault) or seen.json["stdout"] == state, seen
            succeeded(self.end_turn(session, turn), fault)
        copy = session.fork()
        session.delete()
        assert copy.output(STATE) == state
        copy.delete()


class Destroy(Operation):
    involves = ("service", "controller", "postgres")

    def attempt(self, inject):
        session = Session(self.rig)
        state = session.output(f"{write(1)}; sleep 600 &>/dev/null & {STATE}")
        copy = session.fork()
        self.rig.await_pool(parked=1, allocated=1)
        with inject() as fault:
            response = answer(session.request, "DELETE")
            if response and response.status == 200:
                self.rig.await_pool(allocated=0)
        if succeeded(response, fault):
            assert session.request("GET").status == 404
        else:
            assert session.request("DELETE").status in (200, 404)
        assert copy.output(STATE) == state
        copy.delete()
