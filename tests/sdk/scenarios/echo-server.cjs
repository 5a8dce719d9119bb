// Runs inside a sandbox. It describes each request, and echoes whatever follows an upgrade.
"use strict";

const { createServer } = require("node:http");
const { text } = require("node:stream/consumers");

createServer(async (request, response) => {
  const { method, url, headers } = request;
  response.end(JSON.stringify({ method, url, host: headers.host, body: await text(request) }));
})
  .on("upgrade", (_, socket) => {
    socket.write("HTTP/1.1 101 Switching Protocols\r\n");
    socket.write("Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n");
    socket.pipe(socket);
  })
  .listen(Number(process.argv[2]), "127.0.0.1", () => console.log("ready"));
