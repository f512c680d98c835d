// node perfetto_sql.js WEB_DIST TRACE QUERY...: loads a trace into Perfetto's own trace processor, in its WebAssembly
// build, and prints a line for each query. A query must return one cell of text.
"use strict";
const fs = require("fs");
const path = require("path");
const vm = require("vm");

const [folder, tracePath, ...queries] = process.argv.slice(2);
const [APPEND, FINALIZE, QUERY] = [1, 2, 3]; // TraceProcessorRpc's methods

function varint(value) {
  const bytes = [];
  for (; value > 127; value >>>= 7) bytes.push((value & 127) | 128);
  return Buffer.from([...bytes, value]);
}

// One field of a protocol buffer: a number, or bytes.
function field(number, value) {
  return typeof value === "number"
    ? Buffer.concat([varint(number * 8), varint(value)])
    : Buffer.concat([varint(number * 8 + 2), varint(value.length), value]);
}

// The values of all fields with this number that hold bytes.
function fieldsOf(message, wanted) {
  const found = [];
  let at = 0;
  function readVarint() {
    let value = 0;
    for (let scale = 1; ; scale *= 128) {
      value += (message[at] & 127) * scale;
      if (!(message[at++] & 128)) return value;
    }
  }
  while (at < message.length) {
    const [tag, value] = [readVarint(), readVarint()];
    if (tag % 8 === 2) {
      if (tag >>> 3 === wanted) found.push(message.subarray(at, at + value));
      at += value;
    }
  }
  return found;
}

// The engine expects to be a browser's worker.
Object.assign(globalThis, {
  self: globalThis,
  importScripts() {},
  location: { href: path.resolve(folder, "engine_bundle.js") },
  XMLHttpRequest: class {
    open(method, url) {
      this.url = url;
    }
    send() {
      this.response = fs.readFileSync(path.join(folder, path.basename(this.url)));
    }
  },
});
vm.runInThisContext(fs.readFileSync(location.href, "utf8"));
let replies = [];
const port = { postMessage: (bytes) => replies.push(Buffer.from(bytes)) };
self.onmessage({ data: port });

// Sends one request, and returns its results, which are the field 200 + method. Each has its error in `errorField`.
function call(method, argument, errorField) {
  replies = [];
  port.onmessage({ data: new Uint8Array(field(1, Buffer.concat([field(2, method), argument]))) });
  const results = fieldsOf(Buffer.concat(replies), 1).flatMap((reply) => fieldsOf(reply, 200 + method));
  for (const error of results.flatMap((result) => fieldsOf(result, errorField))) {
    if (error.length > 0) throw new Error(`${tracePath}: ${error}`);
  }
  return results;
}

setTimeout(() => {
  call(APPEND, field(101, fs.readFileSync(tracePath)), 2);
  call(FINALIZE, Buffer.alloc(0), 1);
  for (const query of queries) {
    const batches = call(QUERY, field(103, field(1, Buffer.from(query))), 2).flatMap((result) => fieldsOf(result, 3));
    console.log(Buffer.concat(batches.flatMap((batch) => fieldsOf(batch, 5))).toString().split("\0")[0]);
  }
});
