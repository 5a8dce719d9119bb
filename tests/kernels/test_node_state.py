"""What a Node kernel brings back from a checkpoint that another one wrote."""

import pytest
from state_driver import Session, node_command

DEFINITIONS = """\
function fails() {
  return null.x;
}
const fs = require("fs"), { join } = require("node:path"), { readFile } = fs.promises;
const crypto = require("crypto"), EventEmitter = require("events");
import os, * as osAll from "node:os";
import { twice, Tool } from "./esm.mjs";
const dynamic = await import("./other.mjs"), lib = require("./lib.js");
const settings = require("./settings.json");
settings.changed = true;

let rate = 2;
function scaled(x) { return x * rate; }
const digest = (text) => crypto.createHash("md5").update(text).digest("hex").length;
const later = async () => require("./lib.js").name;
function* upTo(n) { for (let i = 0; i < n; i++) yield i; }
const maker = (n) => { const local = n; return () => local; };
const pure = (() => { const unused = 1; return (x) => x + 1; })();
scaled.calls = 3;

const KEY = Symbol("key");
class Shape {
  static count = 0;
  static { fs.appendFileSync("defined.txt", "x"); }
  static make() { return new this(1); }
  constructor(side) { this.side = side; Shape.count++; }
  get area() { return this.side ** 2; }
  [KEY]() { return "keyed"; }
}
const mixin = (Base) => class extends Base { name() { return "mixed"; } };
class Square extends mixin(Shape) { name() { return super.name() + "!"; } }
Shape.prototype.added = function () { return this.side; };
class Bag { static of() { return 0; } *values() { yield 1; } size() { return 1; } }
Bag.prototype[Symbol.iterator] = Bag.prototype.values;
Bag.size = Bag.prototype.size;
Bag.prototype.size = Bag.of;
class Lazy { loading = import("node:os"); }
const isMain = () => import.meta.main;
class Failure extends RangeError { code = 7; }
class Bus extends EventEmitter {}
function Old(x) { this.x = x; }
Old.prototype.get = function () { return this.x; };
const square = new Square(3), failure = new Failure("no", { cause: 1 }), old = new Old(4);
const tool = new Tool(), bus = new Bus().on("ring", () => rate++);
const api = {
  base: 1, add(x) { return this.base + x; }, get loops() { for (;;); },
  *[Symbol.iterator]() { yield 1; }, nested: [{ f: (x) => x * rate }], max: Math.max,
};

const shared = [1], alias = shared, cycle = { shared, map: new Map([[shared, new Set([shared])]]) };
cycle.self = cycle;
const data = () => ({
  numbers: [-0, NaN, -Infinity, 1n, undefined, null, "\\ud800"], date: new Date(5), pattern: /a/gi,
  sparse: Object.assign([1, , 3], { extra: 1 }), long: Object.assign(Array(2000).fill(0), { k: 1 }),
  buffer: Buffer.from("hi"), boxed: new String("s"), bare: Object.create(null),
  url: new URL("http://example.invalid/?a=1"), own: JSON.parse('{"__proto__": 1}'),
});
const sample = data(), frozen = Object.freeze([Object.freeze({ a: 1 })]);
const floats = new Float64Array(4), bytes = new Uint8Array(floats.buffer, 8, 8);
let chain = null, missing;
for (let i = 0; i < 20000; i++) chain = { next: chain };
try { fs.readFileSync("absent"); } catch (error) { missing = error; }

fs.mkdirSync("work"); process.chdir("work");
process.env.NEW = "1"; delete process.env.OLD;
"""

FACTS = {
    "data is equal": "require('assert').deepStrictEqual(sample, data()) ?? true",
    "aliases stay so": "alias === shared && cycle.self.map.get(shared).has(cycle.shared)",
    "views share their buffer": "floats[1] = 1; bytes[7] === 63",
    "frozen objects stay so": "Object.isFrozen(frozen) && Object.isFrozen(frozen[0])",
    "deep nesting is kept": "let n = 0; for (let c = chain; c; c = c.next) n++; n === 20000",
    "required modules are the real ones": "fs === require('fs') && lib === require('../lib.js')",
    "so are their members": "join === require('path').join && readFile === fs.promises.readFile",
    "imports are kept": "os === osAll.default && twice(2) === 4 && dynamic.value === 5",
    "required JSON is data": "settings.changed",
    "a function sees the live globals": "rate = 5; scaled(2) === 10 && api.nested[0].f(1) === 5",
    "a function sees a name that hides one of Node's": "digest('') === 32 && !!crypto.createHash",
    "a function requires from where it was defined": "(await later()) === 'lib'",
    "functions keep names and properties": "scaled.name === 'scaled' && scaled.calls === 3",
    "inner functions need no closure": "pure(1) === 2 && maker(3)() === 3 && [...upTo(2)][1] === 1",
    "methods in objects work": "api.add(1) === 2 && [...api][0] === 1 && api.max === Math.max",
    "instances keep their class": "square instanceof Shape && square.area === 9",
    "inheritance works": "square.name() === 'mixed!' && square.added() === 3",
    "a method keeps its second name": "[...new Bag()][0] === 1",
    "a method stays where it was moved": "Bag.size() === 1 && new Bag().size() === 0",
    "a field can import": "(await new Lazy().loading) === osAll",
    "import.meta is as it was": "isMain()",
    "symbols are the same everywhere": "square[KEY]() === 'keyed'",
    "static members keep their values": "Shape.count === 1 && Square.make() instanceof Square",
    "static blocks do not run again": "fs.readdirSync('.').length === 0",
    "errors work": "failure instanceof Failure && failure.code + failure.cause === 8",
    "Node's errors are kept": "missing.code === 'ENOENT' && missing.stack.includes('absent')",
    "constructor functions work": "old.get() === 4 && old instanceof Old",
    "instances of a module's class work": "tool instanceof Tool && tool.use() === 1",
    "emitters keep their listeners": "rate = 1; bus.emit('ring'); rate === 2",
    "the folder is kept": "process.cwd().endsWith('/home/work')",
    "the environment is kept": "process.env.NEW === '1' && !('OLD' in process.env)",
}


@pytest.fixture(scope="module")
def restored(tmp_path_factory):
    """Twice over, since what was restored must be fit to be saved again."""
    with Session(tmp_path_factory.mktemp("kept"), node_command()) as session:
        tool = "export class Tool { n = 1; use() { return this.n; } }"
        session.write("esm.mjs", f"export const twice = (x) => 2 * x; {tool}")
        session.write("other.mjs", "export const value = 5;")
        session.write("lib.js", "console.log('loading'); exports.name = 'lib';")
        session.write("settings.json", "{}")
        session.save("1", DEFINITIONS)
        first = session.resume()
        assert (first.notices, first.output) == ([], "")
        assert first.checkpoint() == {}
        second = session.resume()
        assert second.notices == []
        yield second


@pytest.fixture
def session(tmp_path):
    with Session(tmp_path, node_command()) as started:
        yield started


@pytest.mark.parametrize("fact", FACTS)
def test_after_a_restore(restored, fact):
    assert restored.run(FACTS[fact]) == "true"


def test_a_stack_names_the_line_of_a_restored_function(restored):
    assert "<cell 2>:2:15" in restored.fail("fails()")["traceback"]


def test_what_cannot_be_rebuilt_is_named_and_costs_nothing_else(session):
    session.write("gone.js", "exports.Base = class {};")
    kernel = session.save("""
const count = 100, counter = (() => { let count = 0; return () => ++count; })();
const holder = { list: [1], counter }, list = holder.list;
let inBlock, inLoop = [];
{ const local = 1; inBlock = () => local; }
for (const i of [1]) inLoop.push(() => i);
{ function helper() {} }
const usesHelper = () => helper();
class Secret { #x = 1; get() { return this.#x; } }
class Counted { static #n = 0; static next() { return ++Counted.#n; } }
class Bound { f = () => this; }
const secret = new Secret(), bound = new Bound(), tied = Math.max.bind(null);
const promise = Promise.resolve(), gen = (function* () {})(), proxy = new Proxy({}, {});
const weak = new WeakMap(), socket = new (require("net").Socket)();
const timer = setTimeout(() => {}, 1e6);
const { Base } = require("./gone.js");
class Derived extends Base {}
const derived = [new Derived(), list];
""")
    assert kernel.run("counter()") == "1"
    (session.home / "gone.js").unlink()
    kernel = session.resume()
    assert set(kernel.lost) == {
        *("counter", "holder", "inBlock", "inLoop", "usesHelper", "Counted", "secret", "bound"),
        *("tied", "promise", "gen", "proxy", "weak", "socket", "timer", "Base", "Derived"),
        "derived",
    }
    assert "counter was not kept: a closure over count cannot be saved" in kernel.notices
    assert kernel.run(f"{kernel.lost}.filter((name) => name in globalThis)") == "[]"
    assert kernel.run("[count, list, new Secret().get()]") == "[ 100, [ 1 ], 1 ]"


def test_values_and_modules_that_hang_are_cut_off(session):
    session.write("a.js", "while (process.env.HANG);")
    session.write("b.mjs", "while (process.env.HANG);")
    session.write("c.mjs", "if (process.env.HANG) await new Promise(() => {});")
    kernel = session.start()
    kernel.run("""
const a = require("./a.js"), b = await import("./b.mjs"), c = await import("./c.mjs");
const spins = Object.defineProperty([0], 0, { get() { for (;;); } }), last = [1];
process.env.HANG = "1";
""")
    assert kernel.checkpoint(seconds=1) == {}
    kernel = session.resume(seconds=2)
    assert kernel.lost == ["spins", "a", "b", "c"]
    assert all(notice.endswith("took too long") for notice in kernel.notices)
    assert kernel.run("await import('node:os'); last") == "[ 1 ]"


@pytest.mark.parametrize(
    "code",
    [
        "Object.prototype.toJSON = Date",
        "Array.prototype.toJSON = Date",
        "Object.defineProperty(Object.prototype, 'toJSON', {value: Date})",
    ],
)
def test_a_to_json_that_everything_inherits_has_no_say_in_a_checkpoint(session, code):
    kernel = session.save(f"const a = [{{}}]; {code}")
    assert kernel.run("[].toJSON === Date") == "true"
    assert session.resume().run("a") == "[ {} ]"


def test_typescript_definitions_are_kept(session):
    kernel = session.start()
    kernel.run("enum E { A }\nclass P { constructor(public e: E) {} }", language="typescript")
    kernel.run("const p: P = new P(E.A)", language="typescript")
    assert kernel.checkpoint() == {}
    assert session.resume().run("[p instanceof P, E[p.e]]") == "[ true, 'A' ]"


def test_only_the_files_whose_bytes_changed_are_touched(session):
    kernel = session.save("const a = new Float64Array(1e5), b = new Uint8Array(1e6); 0")
    before = session.stamps()
    kernel.run("console.log(a.length)")
    assert kernel.checkpoint() == {}
    kernel = session.resume()
    assert session.stamps() == before

    (session.folder / "draft-0").write_text("left by a killed attempt")
    kernel.run("a[50000] = 1")
    assert kernel.checkpoint() == {}
    after = session.stamps()
    assert (len(after), len(set(after.items()) & set(before.items()))) == (3, 1)
    assert session.resume().run("a[50000]") == "1"


def test_a_checkpoint_that_fails_or_is_killed_leaves_the_last_one_whole(session):
    kernel = session.save("const fs = require('fs'), a = new Uint8Array(1e6); 0")
    before = session.stamps()
    kernel.run("a[0] = 1; fs.renameSync = () => { throw new Error('no space') }; 0")
    assert kernel.checkpoint()["error"]["value"] == "no space"
    assert session.stamps() == before
    kernel.run("fs.renameSync = () => process.kill(process.pid, 'SIGKILL'); 0")
    assert kernel.checkpoint() is None
    assert session.resume().run("a[0]") == "0"


def test_newer_or_damaged_state_is_refused(session):
    session.save("const a = 1")
    state = session.folder / "state"
    whole = state.read_bytes()
    kernel = session.start()
    state.write_bytes(whole.replace(b"state 1\n", b"state 2\n"))
    assert "format version 2" in kernel.restore()["error"]["value"]
    for damaged in (b"", whole[:25], whole[:-1]):
        state.write_bytes(damaged)
        assert "damaged" in kernel.restore()["error"]["value"]
    assert kernel.run("typeof a") == "'undefined'"
