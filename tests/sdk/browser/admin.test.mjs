// One operator's visit to the admin page. The tests share the page, and run in order.

/* global document */
import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { after, afterEach, test } from "node:test";
import * as support from "./support.mjs";

const { KEY, call, ok } = support;
const POLICY = "/v1/pool/policy";
const HOSTILE = `<img src=x onerror=alert(1)> "a&b" #?%41+ ${"W".repeat(60)}`;

const [browser, line, trap] = await Promise.all([
  support.launch(),
  support.openLine(),
  support.openTrap(),
]);
const page = await browser.newPage({ viewport: { width: 1240, height: 900 } });
page.setDefaultTimeout(support.PATIENCE_MS);
const mishaps = [];
page.on("pageerror", (error) => mishaps.push(error.message));
page.on("dialog", (dialog) => mishaps.push(dialog.message()) && dialog.dismiss());
page.on("request", (request) => request.url().includes(KEY) && mishaps.push(request.url()));
page.on(
  "response",
  (reply) =>
    /^(?!data:)/.test(reply.url()) &&
    !reply.url().startsWith(line.url) &&
    mishaps.push(reply.url()),
);
afterEach(() => assert.deepEqual(mishaps.splice(0), []));
after(() => browser.close());

const see = (selector, hasText) => page.locator(selector, { hasText }).first().waitFor();
const field = (label) => page.getByLabel(label, { exact: true });
const link = (name) => page.getByRole("link", { name, exact: true });
const press = (name) => page.getByRole("button", { name, exact: true }).click();
const nextPoll = () => page.waitForResponse("**/v1/admin/overview");

async function signIn(key) {
  await field("Admin key").fill(key);
  await page.keyboard.press("Enter");
}

async function runCell(code, language = "python") {
  await link("Run").click();
  await field("Language").selectOption(language);
  await field("Code").fill(code);
  await press("Run");
}

async function tabTo(target) {
  for (let presses = 0; presses < 40; presses++) {
    await page.keyboard.press("Tab");
    const outline = await target.evaluate(
      (one) => one === document.activeElement && globalThis.getComputedStyle(one).outlineStyle,
    );
    if (outline) return assert.equal(outline, "solid");
  }
  assert.fail(`Tab never reaches ${target}`);
}

test("a wrong key and a key without the role are told apart, and neither gets in", async () => {
  await page.goto(`${line.url}/admin/`);
  await signIn("wrong");
  await see("#key-error", "does not know this key");
  await signIn((await ok("POST", "/v1/keys", { name: "runner" })).key);
  await see("#key-error", "not an admin key");
  await signIn("ключ");
  await see("#key-error", "not a key");
  assert.equal(await page.locator("#app").isVisible(), false);
});

test("the admin key opens the overview, lasts over a reload, and is in no cookie", async () => {
  await signIn(` ${KEY} `);
  await see("#diagnosis", "Healthy");
  await page.reload();
  await see("#allocation", "3 allocated, of at most 32");
  await see("#charts", "No calls in this time");
  await link("Sessions").click();
  await see("#session-list", "No sessions yet");
  assert.deepEqual(await page.context().cookies(), []);
});

test("a policy edit changes admission with no restart", async () => {
  const member = { "Berth-Member": "ann" };
  const attempt = () => call("POST", "/v1/run", { language: "bash", code: "true" }, member);
  const holding = new AbortController();
  const sleeper = { language: "bash", code: "echo ready; sleep 600" };
  const streamed = { ...member, Accept: "application/x-ndjson" };
  const held = await call("POST", "/v1/run", sleeper, streamed, holding.signal);
  await held.body.getReader().read();
  assert.equal((await attempt()).status, 200);

  await link("Policy").click();
  await field("Workers for one member").fill("1");
  await field("Longest wait, in seconds").fill("0");
  await press("Save");
  await see("#policy-outcome", "Saved as version 2");
  assert.equal((await attempt()).status, 429);

  await link("Overview").click();
  await see("#diagnosis", "Member capped");
  await see("#states", /Leased1/);
  await see("#losses", /member cap1/);
  await page.getByRole("img", { name: /^Wait for a worker: at most \d.*s in/ }).waitFor();

  await link("max_concurrent_per_member").click();
  await field("Workers for one member").fill("2");
  await field("Longest wait, in seconds").fill("30");
  await press("Save");
  await see("#policy-outcome", "Saved as version 3");
  assert.equal((await attempt()).status, 200);
  holding.abort();
});

test("a bad value is explained at its field, and nothing is saved", async () => {
  const before = await ok("GET", POLICY);
  for (const value of ["", "1.5", "-1", "1e2", "4001"]) {
    await field("Ceiling").fill(value);
    await see("#pool_max_allocated-note", "from 1 to 4,000");
  }
  await field("Ceiling").fill("2");
  await press("Save");
  await see("#warm_pool_min-note", "above the ceiling of 2");
  await see("#warm_pool_min:focus");
  await press("Discard changes");
  assert.equal(await field("Ceiling").inputValue(), "32");
  assert.deepEqual(await ok("GET", POLICY), before);
});

test("a conflict applies nothing, shows the other edit, and loses no typing", async () => {
  await field("Queue length").fill("77");
  const theirs = await ok("PUT", POLICY, { acquire_queue_max: 99, pool_max_allocated: 16 });
  await nextPoll();
  await press("Save");
  await see("#policy-outcome", /Not saved.*Ceiling went from 32 to 16.*from 256 to 99/);
  assert.deepEqual(await ok("GET", POLICY), theirs);
  assert.equal(await field("Queue length").inputValue(), "77");
  assert.equal(await field("Ceiling").inputValue(), "16");

  await press("Save");
  await see("#policy-outcome", "Saved as");
  const merged = { ...theirs, acquire_queue_max: 77, version: theirs.version + 1 };
  assert.deepEqual(await ok("GET", POLICY), merged);
});

test("the page says that the service is away, keeps the typing, and recovers", async () => {
  await field("Queue length").fill("78");
  line.cut();
  await see("#outage", "cannot be reached");
  await press("Save");
  await see("#policy-outcome", "still here");
  await line.mend();
  await see("#connection", "Live");
  await press("Save");
  await see("#policy-outcome", "Saved as");
  assert.equal((await ok("GET", POLICY)).acquire_queue_max, 78);
});

test("sessions come in pages, and a member's can be found", async () => {
  for (let n = 0; n < 26; n++) {
    const whose = n === 3 ? { "Berth-Member": "ann lee" } : {};
    const { turn } = await ok("POST", `/v1/sessions/chat-${n}/turns`, {}, whose);
    await ok("POST", `/v1/sessions/chat-${n}/turns/${turn}/end`, {}, whose);
  }
  const names = () => page.locator("#session-list a").allTextContents();
  await link("Sessions").click();
  await see("#session-list", "chat-25");
  const first = await names();
  await press("Older");
  await see("#page-number", "Page 2");
  assert.deepEqual([first.length, new Set([...first, ...(await names())]).size], [25, 26]);

  await field("Member").fill("ann lee");
  await press("Search");
  await see("#page-number", "Page 1");
  assert.deepEqual(await names(), ["chat-3"]);
  await field("Member").fill("");
  await press("Search");
});

test("hostile names, files, ledger entries and traces stay text", async () => {
  const markup = `<script>alert(1)</script><img src="${trap.url}">`;
  const file = { path: `out/${HOSTILE}.html`, content: markup };
  await support.delegate(HOSTILE, `Write ${markup}`, "write_file", file, `Wrote ${markup}`);
  await press("Search");
  await link(HOSTILE).click();
  await see("#session-name", HOSTILE);
  await see("#ledger", `Wrote ${markup}`);
  await page.locator("summary", { hasText: `Write ${markup}` }).click();
  await see("#traces td", "write_file");
  await see("#traces td", "1,200 tokens in");

  await link("out/").click();
  await page
    .locator("#files")
    .getByRole("link", { name: `${HOSTILE}.html` })
    .click();
  await see("#files pre", markup);
  const [download] = await Promise.all([
    page.waitForEvent("download"),
    page.getByText("Download").click(),
  ]);
  assert.equal(await readFile(await download.path(), "utf8"), markup);
  assert.equal(await page.locator("main script, #app main img").count(), 0);
  assert.equal(trap.connections, 0);
});

test("large files are cut, not shown, or not offered", async () => {
  const code = "yes | head -c 65537 >long; truncate -s 8388609 wide.png; truncate -s 513M huge";
  await ok("POST", "/v1/run", { language: "bash", code, session: HOSTILE });
  await link("Sessions").click();
  await press("Search");
  await link(HOSTILE).click();
  for (const [name, words] of [
    ["long", "This is the first 64"],
    ["wide.png", "This file is not text."],
    ["huge", "too large to download here"],
  ]) {
    await page.locator("#files").getByRole("link", { name, exact: true }).click();
    await see("#files", words);
    await page.goBack();
  }
});

test("every line of a file shows, whatever ends it", async () => {
  const code = String.raw`printf 'a\rb\r\nc\n' >rows.csv`;
  await ok("POST", "/v1/run", { language: "bash", code, session: HOSTILE });
  await link("Sessions").click();
  await link(HOSTILE).click();
  await link("rows.csv").click();
  await see("#files pre", "c");
  assert.equal(await page.locator("#files pre").textContent(), "a\nb\nc\n");
});

test("a cell's HTML and SVG run no script and reach no network", async () => {
  const attack = `<script>parent.document.title = "taken"; alert(1)</script>
    <img src="${trap.url}/img" onerror="alert(2)"><link rel="preconnect" href="${trap.url}">
    <style>@import "${trap.url}/css"; b { color: rgb(1, 2, 3); background: url(${trap.url}/bg) }</style>
    <meta http-equiv="refresh" content="0; url=${trap.url}"><iframe src="${trap.url}"></iframe>
    <a href="${trap.url}" target="_top">follow</a> <b>styled</b>
    <form action="${trap.url}"><button>send</button></form>`;
  const drawing = `<svg xmlns="http://www.w3.org/2000/svg" onload="alert(3)" height="30">
    <script>alert(4)</script><image href="${trap.url}/svg"/><text y="20">drawn</text></svg>`;
  await runCell(`from IPython.display import HTML, SVG, display
display(HTML(${JSON.stringify(attack)}), SVG(${JSON.stringify(drawing)}))
print("\\x1b[31m<i>red</i>\\x1b[0m\\x1b]8;;link\\x07", "10%\\r100%", sep="\\n")
raise ValueError("\\x1b[1m<u>bad</u>")`);
  await see("#run-status", "Error");
  const frames = page.locator("#output iframe");
  const html = frames.first().contentFrame();
  await frames.last().contentFrame().getByText("drawn").waitFor();
  await html.getByText("follow").click();
  await html.getByText("send").click();
  const colour = await frames
    .first()
    .evaluate((one) => globalThis.getComputedStyle(one.contentDocument.querySelector("b")).color);
  assert.equal(colour, "rgb(1, 2, 3)");
  await see("pre.stdout", "100%");
  assert.equal(await page.locator("pre.stdout").textContent(), "<i>red</i>\n100%\n");
  await see("pre.traceback", "ValueError: <u>bad</u>");
  await nextPoll();
  assert.equal(await page.title(), "Run a cell · Berth");
  assert.equal(trap.connections, 0);
});

test("output shows while a cell runs, and Stop frees its worker", async () => {
  await runCell("echo begun; sleep 600", "bash");
  await see("pre.stdout", "begun");
  await press("Stop");
  await see("#run-status", "Stopped");
  await nextPoll();
  await link("Overview").click();
  await see("#states", /Leased0/);
});

test("a cell goes to the chosen template, and a refusal is explained", async () => {
  const templates = [{ name: "base" }, { name: "removed" }];
  await page.route("**/v1/templates", (route) => route.fulfill({ json: { templates } }));
  await link("Run").click();
  await field("Template").selectOption("removed");
  await press("Run");
  await see("#output .bad", /template.*removed/);
  await page.unrouteAll({ behavior: "wait" });
});

test("the keyboard alone signs in, edits the policy, and runs the example", async () => {
  await page.goto(`${line.url}/admin#overview`);
  await see("#overview");
  await tabTo(page.getByRole("button", { name: "Sign out" }));
  await page.keyboard.press("Enter");
  await see("#key:focus");
  await page.keyboard.type(`${KEY}\n`);
  await see("#allocation", "allocated");
  await tabTo(page.getByRole("img", { name: /^Queue/ }));
  await page.keyboard.press("ArrowLeft");
  await see(".legend", /Waiting \d/);

  await tabTo(link("Policy"));
  await page.keyboard.press("Enter");
  await see("#policy h1:focus");
  await tabTo(field("Idle reserve"));
  await page.keyboard.type("2\n");
  await see("#policy-outcome", "Saved as");
  assert.equal((await ok("GET", POLICY)).pool_target_idle, 2);

  await tabTo(link("Run"));
  await page.keyboard.press("Enter");
  await tabTo(field("Code"));
  await page.keyboard.press("Control+Enter");
  await see("#run-status", "Done");
  await page.frameLocator("#output iframe").getByRole("row", { name: "Oslo 7" }).waitFor();
  assert.ok(await page.locator("#output img").evaluate((plot) => plot.naturalWidth > 100));
});

test("every view is legible in light and dark, and fits a phone", async () => {
  const views = {
    overview: () => link("Overview").click(),
    policy: () => link("Policy").click(),
    sessions: () =>
      link("Sessions")
        .click()
        .then(() => see("#session-list", HOSTILE)),
    session: () =>
      link(HOSTILE)
        .click()
        .then(() => page.locator("summary").click()),
    run: () => link("Run").click(),
  };
  const looks = { light: ["light", 1240], dark: ["dark", 1240], phone: ["light", 320] };
  for (const [view, open] of Object.entries(views)) {
    await open();
    await see(`#${view}`);
    for (const [look, [colorScheme, width]] of Object.entries(looks)) {
      await page.emulateMedia({ colorScheme });
      await page.setViewportSize({ width, height: 800 });
      const path = `${process.env.SCREENSHOTS}/${view}-${look}.png`;
      await page.screenshot({ path, fullPage: true });
      assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), width, path);
      assert.deepEqual(await page.evaluate(support.faintText), [], path);
    }
  }
});

test("behind a load balancer, one replica's figures are marked and kept apart", async () => {
  let polls = 0;
  await page.route("**/v1/admin/overview", async (route) => {
    const json = await ok("GET", "/v1/admin/overview");
    json.replica = `http://replica-${++polls % 2}`;
    json.pool.sizing.suggested_ceiling = 40 + (polls % 2);
    await route.fulfill({ json });
  });
  await link("Overview").click();
  await see(".own", "one replica");
  await page.locator("#replica option").nth(1).waitFor({ state: "attached" });
  await page.locator("#replica").selectOption("http://replica-1");
  await see("#take-advice", "41");
  await page.locator("#replica").selectOption("http://replica-0");
  await press("Edit the ceiling to 40");
  await see("#pool_max_allocated:focus");
  assert.equal(await field("Ceiling").inputValue(), "40");
  await page.unrouteAll({ behavior: "wait" });
});

test("without a pool the page says why, and still lists sessions", async () => {
  const overview = await ok("GET", "/v1/admin/overview");
  const json = { ...overview, pool: null, pool_error: "it is out of reach" };
  await page.route("**/v1/admin/overview", (route) => route.fulfill({ json }));
  await link("Overview").click();
  await see("#no-pool", "It is out of reach.");
  assert.equal(await page.locator("#pool").isVisible(), false);
  await link("Sessions").click();
  await see("#session-list", "chat-25");
  await page.unrouteAll({ behavior: "wait" });
});

test("a revoked key leads back to the form, and the typing waits behind it", async () => {
  const { key } = await ok("POST", "/v1/keys", { name: "brief", admin: true });
  await press("Sign out");
  await signIn(key);
  await link("Policy").click();
  await field("Queue length").fill("5");
  await ok("DELETE", "/v1/keys/brief");
  await see("#key-error", "does not know this key");
  await signIn(KEY);
  await see("#policy-form");
  assert.equal(await field("Queue length").inputValue(), "5");
});
