"""The Node kernel, driven over its socket as the guest drives it."""

import re
from pathlib import Path

import pytest
from node_driver import NodeKernel

TS = "typescript"
TICK = "new Promise((resolve) => setTimeout(resolve, 1))"

# The last cell keeps its declarations and the others are rewritten, so both must be tried.
either_mode = pytest.mark.parametrize("last", [False, True], ids=["followed", "last"])


@pytest.fixture
def kernel(tmp_path):
    started = NodeKernel(tmp_path)
    yield started
    started.close()


def interrupted(kernel, code, **fields):
    """Interrupts a cell once it has printed something."""
    kernel.send(code, **fields)
    kernel.wait_until(lambda reply: reply.output["stdout"])
    kernel.interrupt()
    return kernel.finish()


# Values


def test_the_last_expression_is_the_main_result(kernel):
    assert kernel.run("1 + 2").results == [{"text": "3", "is_main_result": True}]
    for code, text in {
        "'a'": "'a'",
        "null": "null",
        "1, 2;; // two": "2",
        "(() => 3)()": "3",
        "new Map([[1, 2n]])": "Map(1) { 1 => 2n }",
        "Promise.resolve(4)": "4",
        "undefined": None,
        "let quiet = 1": None,
        "": None,
    }.items():
        assert kernel.run(code).value == text, code


@pytest.mark.parametrize("language", ["javascript", TS])
def test_a_cell_in_braces_is_an_object_if_it_can_be(kernel, language):
    assert kernel.run("{a: 1}", language).value == "{ a: 1 }"
    assert kernel.run(" {a: 1, b: await 2};\n", language).value == "{ a: 1, b: 2 }"
    assert kernel.run("{ let a = 1; console.log(a) }", language).stdout == "1\n"


def test_a_request_of_several_megabytes_is_read_whole(kernel):
    for _ in ("blocking read", "event loop"):
        assert kernel.run(f"'{'é' * 600_000}'.length").value == "600000"


def test_syntax_newer_than_the_parser_is_left_to_node(kernel):
    reply = kernel.run("typeof (() => import('./a.json', { with: { type: 'json' } }))")
    assert reply.value == "'function'"


# Declarations


def test_every_kind_of_declaration_persists_and_can_be_repeated(kernel):
    for n in (1, 2):
        code = f"const a = {n}; let b = {n}; var c = {n}; function f() {{ return {n} }}"
        kernel.run(code + f"class K {{ static n = {n} }}")
        assert kernel.run("[a, b, c, f(), K.n].join('')").value == repr(str(n) * 5)
    assert kernel.run("let b; var c; class a {}; [a, b, c]").value == "[ [class a], undefined, 2 ]"


def test_an_earlier_function_sees_a_later_definition(kernel):
    kernel.run("const n = 1; function helper() { return 1 }; function f() { return helper() + n }")
    assert kernel.run("const n = 10; function helper() { return 20 }; f()").value == "30"


def test_destructured_names_and_vars_in_blocks_persist(kernel):
    kernel.run("const { a, b: [c = 2, , ...d], ...e } = { a: 1, b: [undefined, 0, 3], f: 4 }")
    kernel.run("for (var i = 0; i < 2; i++) if (i) var k = 5; else var l\nfor (var [m] of [[6]]);")
    kernel.run("{ let hidden = 1 } (function () { var inner = 1 })()")
    reply = kernel.run("[a, c, d, e.f, i, k, m, typeof hidden, typeof inner].join()")
    assert reply.value == "'1,2,3,4,2,5,6,undefined,undefined'"


@either_mode
def test_functions_are_hoisted_and_reach_themselves_through_their_name(kernel, last):
    code = """
        const plain = down; let calls = 0
        down = (n) => (calls++, plain(n))
        function down(n) { return n && down(n - 1) }
        async function* each() {}
        down(3); [calls, plain.name, each.name]
    """
    assert kernel.run(code, last=last).value == "[ 4, 'down', 'each' ]"


def test_code_without_semicolons_keeps_its_meaning(kernel):
    code = "let a\n[a] = [1]\nconst f = () => {}\n[a].map(f)\na++\nawait f\nclass C {}\n(a)"
    assert kernel.run(code).value == "2"


def test_assigning_to_a_constant_is_an_error_in_the_last_cell(kernel):
    assert kernel.run("const a = 1; a = 2", last=True).error["name"] == "TypeError"


def test_use_strict_holds_for_its_own_cell(kernel):
    assert kernel.run("'use strict'; let a = 1; function f() { return this }; f()").value is None
    assert kernel.run("'use strict'; undeclared = 1").error["name"] == "ReferenceError"
    assert kernel.run("undeclared = a").value == "1"


def test_a_failed_cell_keeps_what_it_had_set_and_what_it_had_not_reached(kernel):
    kernel.run("const a = 1, b = 1")
    kernel.run("const a = 2; missing(); const b = 2, URL = 3")
    assert kernel.run("[a, b, typeof URL]").value == "[ 2, 1, 'function' ]"


def test_a_variable_named_like_a_global_does_not_take_it_from_libraries(kernel):
    kernel.write("lib.js", "module.exports = () => typeof URL")
    kernel.run("let URL = 'a'; const crypto = require('crypto'), Object = 1, __dirname = 2")
    kernel.run("URL += 'b'")
    reply = kernel.run("[URL, require('./lib')(), typeof crypto.createHash, Object, __dirname]")
    assert reply.value == "[ 'ab', 'function', 'function', 1, 2 ]"
    assert kernel.run("const URL = Object + 1; URL", last=True).value == "2"


@either_mode
def test_await_works_anywhere_at_the_top_level(kernel, last):
    code = f"""
        let sum = await await 1; await {TICK}
        for await (const n of [2, Promise.resolve(3)]) sum += await n
        try {{ await Promise.reject(4) }} catch (n) {{ sum += n }}
        for (let i = 0; i < 500; i++) await i
        await sum
    """
    assert kernel.run(code, last=last).value == "10"


# Modules


@either_mode
def test_builtins_files_and_packages_can_be_required_and_imported(kernel, last):
    kernel.write("common.js", "exports['o' + 'ne'] = 1")
    kernel.write("modern.mjs", "export default 2; export const three = await 3")
    kernel.write("data.json", "4")
    kernel.write("node_modules/pkg/package.json", '{"type": "module", "exports": "./i.js"}')
    kernel.write("node_modules/pkg/i.js", "export const five = 5")
    code = """
        const early = sep
        import { sep } from "node:path"
        import { one } from "./common"
        import two, {
            three as drei } from "./modern.mjs"
        import four from "./data.json" with { type: "json" }
        import * as pkg from "pkg"
        import "os";
        [early, one, two, drei, four, pkg.five, (await import("pkg")).five, require("./common").one]
            .join("")
    """
    assert kernel.run(code, last=last).value == "'/1234551'"


def test_imports_persist_and_import_works_from_an_earlier_function(kernel):
    kernel.run("import path, { sep } from 'path'; const load = (name) => import(name)")
    assert kernel.run("path.sep + sep + (await load('path')).sep").value == "'///'"


def test_a_failed_import_names_its_line(kernel):
    reply = kernel.run("\nimport x from 'absent'")
    assert "absent" in reply.error["value"]
    assert reply.frames == ["<cell 1>:2:1"]
    assert "export named 'nope'" in kernel.run("import { nope } from 'os'").error["value"]


def test_exported_declarations_are_ordinary_ones(kernel):
    code = "export const a = 1; export function b() {} export default class C {} export { a as z }"
    assert kernel.run(code).value is None
    assert kernel.run("export default (1 + 1)\nexport * from 'os'").value is None
    assert kernel.run("export default function () {}\n[a, b.name, C.name]").value == (
        "[ 1, 'b', 'C' ]"
    )


@either_mode
def test_the_usual_module_preamble_works(kernel, last):
    code = """
        import { createRequire } from "module"; import { fileURLToPath } from "url"
        const require = createRequire(import.meta.url)
        const __dirname = require("path").dirname(fileURLToPath(import.meta.url))
        __dirname
    """
    assert kernel.run(code, last=last).value == repr(str(kernel.home))


def test_experimental_warnings_are_hidden_and_others_are_not(kernel):
    reply = kernel.run("process.emitWarning('a', 'ExperimentalWarning'); process.emitWarning('b')")
    assert "Experimental" not in reply.stderr
    assert "Warning: b" in reply.stderr


# TypeScript


def test_types_are_stripped_and_declarations_persist(kernel):
    code = """
        import { sep, ParsedPath } from "path"
        import type { Absent } from "absent"
        interface Point { x: number }
        enum Colour { Red, Green }
        class Box<T> { constructor(public item: T) {} }
        const p = { x: await 1 } as Point
    """
    assert kernel.run(code, TS).value is None
    assert kernel.run("[sep, Colour.Green, new Box(p).item.x]").value == "[ '/', 1, 1 ]"
    assert kernel.run("enum Colour { Blue }; Object.keys(Colour)", TS).value == "[ '0', 'Blue' ]"
    assert kernel.run("type Nothing = never", TS).value is None


def test_a_typescript_script_may_import_types_from_a_module_that_is_not_there(kernel):
    assert kernel.run("import { T } from 'absent'; const n: T = 1; n", TS, last=True).value == "1"


@either_mode
def test_typescript_stacks_point_into_the_typescript(kernel, last):
    code = "interface A {\n  a: 1\n}\n\nfunction f(n: number): A {\n    throw new Error('x')\n}\n"
    reply = kernel.run(code + "try { f(1) } catch (e) { console.log(e) }\n\nf(2)", TS, last=last)
    assert reply.frames == ["f (<cell 1>:6:11)", "<cell 1>:10:1"]
    assert "<cell 1>:8:7" in reply.stdout


@pytest.mark.parametrize(
    ("name", "package", "language"),
    [("acorn", "node-acorn", "javascript"), ("esbuild", "esbuild", TS)],
)
def test_a_missing_library_is_an_error_that_names_its_package(tmp_path, name, package, language):
    hide = tmp_path / "hide.js"
    hide.write_text(
        "const fs = require('fs'), { existsSync } = fs;"
        f"fs.existsSync = (path) => !path.includes('{name}') && existsSync(path)"
    )
    kernel = NodeKernel(tmp_path, ["--require", hide])
    try:
        assert f"apt-get install {package}" in kernel.run("1", language).error["value"]
    finally:
        kernel.close()


# Errors


@either_mode
def test_a_traceback_shows_only_the_users_frames(kernel, last):
    code = f"function f() {{ null.x }}\nawait {TICK}\nconst a = 1, b = [1].map(f)"
    reply = kernel.run(code, last=last)
    assert reply.error["name"] == "TypeError"
    assert reply.error["value"] == "Cannot read properties of null (reading 'x')"
    assert reply.frames == ["f (<cell 1>:1:21)", "Array.map (<anonymous>)", "<cell 1>:3:22"]


def test_a_traceback_keeps_the_cause_and_the_awaiting_line(kernel):
    assert "inner" in kernel.run("throw Error('a', { cause: Error('inner') })").error["traceback"]
    reply = kernel.run(f"async function f() {{ await {TICK}; throw Error() }}\n\nawait f()")
    assert reply.frames[-1] == "async <cell 2>:3:1"
    assert kernel.run("function g() { g() }\ng()").frames[0].startswith("g (<cell 3>:1:")


@pytest.mark.parametrize("language", ["javascript", TS])
def test_a_syntax_error_gives_its_line_and_column_and_nothing_runs(kernel, language):
    reply = kernel.run("console.log(1)\nlet é = )", language)
    assert (reply.error["name"], reply.stdout) == ("SyntaxError", "")
    assert reply.frames == ["<cell 1>:2:9"]
    assert reply.error["traceback"].endswith("let é = )\n        ^")


def test_a_syntax_error_that_only_node_finds_quotes_the_users_line(kernel):
    reply = kernel.run("1\nconst r = /(/")
    assert reply.error["name"] == "SyntaxError"
    assert "\nconst r = /(/\n" in reply.error["traceback"]


def test_anything_can_be_thrown(kernel):
    for code, value in {"'a'": "a", "null": "null", "{ a: 1 }": "{ a: 1 }"}.items():
        assert kernel.run(f"throw {code}").error["value"] == value
    hostile = "throw Object.defineProperty(Error(), 'name', { get() { throw 1 } })"
    assert kernel.run(hostile).error["name"] == "Uncaught"
    assert kernel.run("({ [Symbol.for('nodejs.util.inspect.custom')]() { throw 1 } })").error


def test_a_huge_error_is_cut_and_keeps_its_frames(kernel):
    reply = kernel.run("throw Error('😀'.repeat(1e5))")
    assert all(len(text.encode()) < 64 * 1024 for text in reply.error.values())
    assert "bytes cut" in reply.error["value"]
    assert reply.frames == ["<cell 1>:1:7"]


def test_lone_surrogates_are_replaced(kernel):
    assert kernel.run(r"throw Error('a\ud800b')").error["value"] == "a\ufffdb"


def test_replacing_globals_does_not_break_the_protocol(kernel):
    kernel.run(
        "Object.prototype.toJSON = () => 1; require('fs').writeSync = null;"
        "JSON.stringify = JSON.parse = null;"
        "JSON = console = Buffer = Promise = setImmediate = process = Error = null"
    )
    assert kernel.run("const a = await 1; a").value == "1"
    assert kernel.run("null.x").error["name"] == "TypeError"


def test_a_late_error_goes_to_stderr_and_the_kernel_lives(kernel):
    reply = kernel.run("let a = 1; Promise.reject(Error('unheard')); a")
    assert (reply.done, "unheard" in reply.stderr) == ({}, True)
    kernel.run("setTimeout(() => { throw Error('late') }, 5); a")
    kernel.wait_until(lambda reply: "late" in reply.stderr)
    assert kernel.run("a").value == "1"


# Output and the process


def test_all_output_is_written_before_done(kernel):
    reply = kernel.run("console.log('a'.repeat(3e6)); process.stderr.cork(); console.error('b')")
    assert (len(reply.stdout), reply.stderr) == (3_000_001, "b\n")


def test_output_is_whole_after_a_child_makes_the_pipe_non_blocking(kernel):
    code = """
        const child = require("child_process").spawn(process.execPath,
            ["-e", "process.stdout; console.error(); setInterval(() => {}, 1e3)"],
            { stdio: ["ignore", process.stdout, "pipe"] })
        await require("events").once(child.stderr, "data")
        console.log("a".repeat(1e6))
    """
    assert len(kernel.run(code).stdout) == 1_000_001


def test_endless_output_takes_bounded_memory_and_stdout_survives_its_interrupt(kernel):
    kernel.send("const line = 'a'.repeat(9999); while (true) console.log(line + Math.random())")
    kernel.wait_until(lambda reply: len(reply.output["stdout"]) > 150e6)
    status = Path(f"/proc/{kernel.process.pid}/status").read_text()
    assert int(re.search(r"VmHWM:\s*(\d+)", status)[1]) < 140_000
    kernel.interrupt()
    assert kernel.finish().error["name"] == "Interrupted"
    assert kernel.run("console.log('again')").stdout == "again\n"


def test_a_child_process_does_not_inherit_the_channel(kernel):
    kernel.run("const { execSync } = require('child_process')")
    reply = kernel.run("execSync('test -e /proc/$$/fd/3 || echo closed', { stdio: 'inherit' })")
    assert reply.stdout == "closed\n"


def test_env_and_exit_code_belong_to_one_cell(kernel):
    code = "[process.env.A, process.env.HOME].join()"
    assert kernel.run(code, env={"A": "1", "HOME": "2"}).value == "'1,2'"
    assert kernel.run("process.exitCode = 3").done == {"exit_code": 3}
    assert kernel.run(code).value == f"',{kernel.home}'"


@either_mode
def test_process_exit_ends_the_kernel_with_its_output_written(kernel, last):
    reply = kernel.run("console.log('a'.repeat(2e5)); process.exit(7)", last=last)
    assert (len(reply.stdout), reply.done, kernel.process.wait(10)) == (200_001, None, 7)


@either_mode
def test_the_kernel_exits_when_the_guest_hangs_up(kernel, last):
    kernel.run("setInterval(() => {}, 1e3); throw 1", last=last)
    kernel.channel.close()
    assert kernel.process.wait(10) == 0


# The last cell


def test_a_script_with_a_bom_a_hashbang_and_crlf_runs_as_the_main_module(kernel):
    code = (
        "\ufeff#!/usr/bin/env node\r\n"
        "console.log(require.main === module, __filename, ...process.argv.slice(1))\r\n"
        "throw Error()\r\n"
    )
    reply = kernel.run(code, last=True, filename="job.js", args=["a"])
    path = kernel.home / "job.js"
    assert reply.stdout == f"true {path} {path} a\n"
    assert reply.frames == [f"{path}:3:7"]


def test_the_last_cell_ends_after_its_timers_and_exit_listeners(kernel):
    code = """
        process.on("exit", (code) => { console.log("exit", code); process.exitCode = 4 })
        process.once("beforeExit", () => setTimeout(() => console.log("more"), 1))
        Promise.resolve().then(() => console.log("promise"))
        process.nextTick(() => console.log("tick"))
        void setTimeout(() => { console.log("timer"); process.exitCode = 3 }, 20)
    """
    reply = kernel.run(code, last=True)
    assert (reply.stdout, reply.done) == ("tick\npromise\ntimer\nmore\nexit 3\n", {"exit_code": 4})


@pytest.mark.parametrize("late", ["throw RangeError('a')", "Promise.reject(RangeError('a'))"])
def test_a_late_error_fails_the_last_cell(kernel, late):
    code = f"process.on('exit', console.log); setInterval(() => {{ {late} }}, 1)"
    reply = kernel.run(code, last=True)
    assert (reply.error["name"], reply.stdout) == ("RangeError", "1\n")


def test_a_script_may_handle_its_own_uncaught_errors(kernel):
    code = "process.on('uncaughtException', (e) => console.log(e)); setTimeout(() => { throw 1 })"
    reply = kernel.run(code, last=True)
    assert (reply.done, reply.stdout) == ({}, "1\n")


def test_an_await_that_nothing_can_settle_fails_the_last_cell(kernel):
    assert "await" in kernel.run("await new Promise(() => {})", last=True).error["value"]


# Interrupts


@pytest.mark.parametrize(
    "stuck",
    [
        "console.log(); while (true);",
        "import 'os'; console.log(); while (true);",
        f"await {TICK}; console.log(); while (true);",
        "setTimeout(console.log); await new Promise(() => {})",
        "process.on('SIGINT', () => {}); setTimeout(console.log); new Promise(() => {})",
        "for (;;) require('child_process').spawnSync('echo; sleep 1', {shell: true, stdio: [0,1]})",
    ],
)
def test_an_interrupt_ends_the_cell_and_keeps_the_variables(kernel, stuck):
    assert interrupted(kernel, f"let a = 1; {stuck}").error["name"] == "Interrupted"
    assert kernel.run("a").value == "1"


def test_an_interrupted_cell_does_not_go_on_later(kernel):
    interrupted(
        kernel, "let a = 1, go; setTimeout(console.log); await new Promise(r => go = r); a++"
    )
    assert kernel.run(f"go(); await {TICK}; a").value == "1"


def test_an_interrupt_ends_the_wait_for_the_last_cells_timers(kernel):
    reply = interrupted(kernel, "setInterval(console.log, 5)", last=True)
    assert reply.error["name"] == "Interrupted"


def test_an_interrupt_while_idle_is_ignored(kernel):
    for _ in ("before the first cell", "between cells"):
        kernel.interrupt()
        assert kernel.run(f"await {TICK}; 1").value == "1"
