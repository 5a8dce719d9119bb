"""JavaScript and TypeScript in a real jail. tests/kernels has the kernel's finer points."""

import pytest

from running import value_of

MODULES = [
    {"path": "one.cjs", "text": "exports.one = 1"},
    {"path": "two.mjs", "text": "export const two = 2"},
    {"path": "node_modules/three/index.js", "text": "module.exports = 3"},
]


def test_a_cell_prints_and_gives_its_last_value(service):
    reply = service.run("console.log('é'); console.error('b'); [1 + 2]", "javascript")
    assert (value_of(reply), reply["stdout"], reply["stderr"]) == ("[ 3 ]", "é\n", "b\n")


@pytest.mark.parametrize("language", ["javascript", "typescript"])
def test_await_require_and_import_work_together(service, language):
    code = """
import { two } from "./two.mjs";
import { writeFile } from "node:fs/promises";
await writeFile("out.txt", "a");
require("./one.cjs").one + two + (await import("three")).default
"""
    reply = service.run(code, language, put=MODULES)
    assert (value_of(reply), reply["files"], reply["stderr"]) == ("6", ["out.txt"], "")


def test_typescript_runs_and_its_errors_point_into_it(service):
    code = "enum E { A = 4 }\ninterface I {}\nconst n: number = E.A;\nthrow new RangeError(`${n}`)"
    error = service.run(code, "typescript")["error"]
    assert (error["name"], error["value"]) == ("RangeError", "4")
    assert "<cell 1>:4:" in error["traceback"] and "/opt/berth" not in error["traceback"]


def test_a_script_has_its_arguments_and_variables_and_ends_after_its_timers(service):
    code = """\ufeff#!/usr/bin/env node\r
if (require.main === module) setTimeout(() => {\r
  console.log(__filename, process.argv.slice(2), process.env.A);\r
  process.exitCode = 3;\r
}, 1);\r
"""
    reply = service.run(code, "javascript", filename="a.js", args=["-x"], env={"A": "b"})
    assert (reply["stdout"], reply["exit_code"]) == ("/home/user/a.js [ '-x' ] b\n", 3)


def test_a_script_hears_of_its_last_statements_rejection(service):
    code = "process.on('unhandledRejection', (why) => console.log(why));\nPromise.reject(7)"
    assert service.output(code, "javascript", filename="a.js") == "7\n"


def test_children_and_threads_work_and_standard_input_is_at_its_end(service):
    code = """
const threads = require("worker_threads");
if (threads.isMainThread) {
  require("child_process").execSync("echo child", { stdio: "inherit" });
  console.log(require("fs").readFileSync(0).length);
  new threads.Worker(__filename).on("message", console.log);
} else threads.parentPort.postMessage("thread");
"""
    assert service.output(code, "javascript", filename="a.js") == "child\n0\nthread\n"


def test_every_sandbox_has_its_own_randomness(service):
    assert len({value_of(service.run("Math.random()", "javascript")) for _ in range(3)}) == 3
