// Hosts Perfetto's trace processor, which is built as a web worker, under Node.
// Its RPC stream is this process's standard input and output.
const fs = require("fs");
const path = require("path");
const vm = require("vm");

const folder = process.argv[2];

class XMLHttpRequest {
  open(_method, url) {
    this.file = path.join(folder, path.basename(url));
  }
  send() {
    this.response = new Uint8Array(fs.readFileSync(this.file)).buffer;
    this.status = 200;
  }
}

const worker = {
  WorkerGlobalScope: class {},
  XMLHttpRequest,
  location: { href: "file:///engine_bundle.js" },
  console: new console.Console(process.stderr),
  ...{ ArrayBuffer, Uint8Array, TextDecoder, TextEncoder, URL },
  ...{ crypto, performance, setTimeout, clearTimeout },
};
worker.self = worker;
vm.runInNewContext(fs.readFileSync(path.join(folder, "engine_bundle.js"), "utf8"), worker);

const port = { postMessage: (reply) => process.stdout.write(reply) };
worker.onmessage({ data: port });
process.stdin.on("data", (bytes) => port.onmessage({ data: new Uint8Array(bytes) }));
