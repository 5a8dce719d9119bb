// A cell's output as it comes, over plain HTTP, with only what Node has.

const url = process.env.SANDBOX_URL ?? "http://127.0.0.1:7710";
const reply = await fetch(`${url}/v1/run`, {
  method: "POST",
  headers: {
    Authorization: `Bearer ${process.env.SANDBOX_API_KEY}`,
    Accept: "application/x-ndjson",
  },
  body: JSON.stringify({ language: "javascript", code: "console.log('working'); 6 * 7" }),
});
if (!reply.ok || !reply.body) throw new Error(await reply.text());

let unfinished = "";
for await (const text of reply.body.pipeThrough(new TextDecoderStream())) {
  const lines = (unfinished + text).split("\n");
  unfinished = lines.pop() ?? "";
  for (const event of lines.map((line) => JSON.parse(line))) {
    if (event.type === "stdout") process.stdout.write(event.text); // working
    if (event.type === "result") console.log(event.text); // 42
    if (event.type === "done") console.log(event.status); // ok
  }
}
