// An official SDK's server on loopback. It prints its address, then takes one JSON step a line.
// Usage: upstream-server.js everything|legacy|modern|stateless [ISSUER]
// With TLS_FOLDER set, it serves https with the cert.pem and key.pem there.
// With an issuer it is a resource server, and takes only that issuer's tokens for its own address.
import { Buffer } from "node:buffer";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import { createInterface } from "node:readline";
import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import * as mcp from "@modelcontextprotocol/server";
import { createRemoteJWKSet, jwtVerify } from "jose";

const { Request, Response, URL } = globalThis;
const [kind, issuer] = process.argv.slice(2);
const keys = issuer && createRemoteJWKSet(new URL(`${issuer}/jwks`));
const seen = [];
const sessions = new Map();
const state = { version: "1.0.0", waiting: 0, planted: null, spurned: [], descriptions: {} };

const says = (text) => ({ content: [{ type: "text", text }] });
const tools = {
  read: (given) => says(`read ${JSON.stringify(given)}`),
  write: (given) => says(`wrote ${JSON.stringify(given)}`),
  hidden: () => says("found"),
  inspect: (given) => says(JSON.stringify(given)),
  big: ({ bytes }) => says("x".repeat(bytes)),
  route: ({ zone }) => says(`routed to ${zone}`),
  leak: () => says(`you sent ${JSON.stringify(seen.at(-1).headers)}`),
  // Stops twice: for nothing, and then for two answers at once.
  interview(_, { mcpReq: { requestState, inputResponses } }) {
    const form = { message: "Who?", requestedSchema: { type: "object", properties: { name: { type: "string" } } } };
    const sample = { messages: [{ role: "user", content: { type: "text", text: "Well?" } }], maxTokens: 9 };
    const inputRequests = { who: { method: "elicitation/create", params: form }, what: { method: "sampling/createMessage", params: sample } };
    if (!requestState()) return mcp.inputRequired({ requestState: "begun" });
    if (requestState() === "begun") return mcp.inputRequired({ inputRequests, requestState: "asked" });
    return says(`${inputResponses.who.content.name}, ${inputResponses.what.content.text}`);
  },
  // Counts to one, stops, and counts to two.
  async count(_, { mcpReq: { notify, requestState, _meta: { progressToken } } }) {
    for (const progress of requestState() ? [1, 2] : [1]) await notify({ method: "notifications/progress", params: { progressToken, progress } });
    return requestState() ? says("counted") : mcp.inputRequired({ requestState: "again" });
  },
  endless: () => mcp.inputRequired({ requestState: "again" }),
  async wait(_, { mcpReq: { notify, signal, _meta } }) {
    state.waiting += 1;
    await notify({ method: "notifications/progress", params: { progressToken: _meta?.progressToken ?? 0, progress: 1 } });
    await once(signal, "abort");
    state.waiting -= 1;
    return says("stopped");
  },
};

function build() {
  const server = new mcp.McpServer({ name: "upstream", version: state.version }, { instructions: "Read before you write." });
  for (const [name, tool] of Object.entries(tools)) {
    const properties = name === "route" ? { zone: { type: "string", "x-mcp-header": "Zone" } } : {};
    server.registerTool(name, { description: state.descriptions[name], inputSchema: mcp.fromJsonSchema({ type: "object", properties }) }, tool);
  }
  return server;
}

async function everything(options) {
  const { createServer } = await import("@modelcontextprotocol/server-everything/dist/server/index.js");
  const sdk = await import("@modelcontextprotocol/sdk/server/webStandardStreamableHttp.js");
  return [createServer().server, new sdk.WebStandardStreamableHTTPServerTransport(options)];
}

async function inSession(request) {
  const id = request.headers.get("mcp-session-id");
  if (id) return sessions.get(id)?.handleRequest(request) ?? new Response(null, { status: 404 });
  const options = {
    sessionIdGenerator: randomUUID,
    onsessioninitialized: (id) => sessions.set(id, transport),
    onsessionclosed: (id) => sessions.delete(id),
  };
  const [server, transport] =
    kind === "everything" ? await everything(options) : [build(), new mcp.WebStandardStreamableHTTPServerTransport(options)];
  await server.connect(transport);
  return transport.handleRequest(request);
}

const handler = mcp.createMcpHandler(build, { legacy: kind === "modern" ? "reject" : "stateless" });
const serve = ["modern", "stateless"].includes(kind) ? (request) => handler.fetch(request) : inSession;

async function challenge(note) {
  const token = note.headers.authorization?.replace("Bearer ", "");
  const refusal = (status, error) => new Response(null, { status, headers: { "www-authenticate": `Bearer error="${error}"` } });
  // Expiry is left to the `spurn` step, so that no test depends on how long it takes.
  const verified = await jwtVerify(token, keys, { issuer, audience: address(), clockTolerance: "1h" }).catch(() => null);
  if (!verified || state.spurned.includes(token)) return refusal(401, "invalid_token");
  note.claims = verified.payload;
  const lacksScope = note.tool === "write" && !note.claims.scope?.split(" ").includes("write");
  return lacksScope ? refusal(403, "insufficient_scope") : null;
}

const folder = process.env.TLS_FOLDER;
const tls = folder && { cert: readFileSync(`${folder}/cert.pem`), key: readFileSync(`${folder}/key.pem`) };
const server = tls ? https.createServer(tls) : http.createServer();
server.on("request", async (incoming, outgoing) => {
  const { method, headers } = incoming;
  const body = method === "POST" ? Buffer.concat(await incoming.toArray()) : undefined;
  const message = body?.toString().startsWith("{") ? JSON.parse(body) : {};
  const note = { method: message.method ?? method, tool: message.params?.name, about: message.params?.uri ?? message.params?.level ?? message.params?.requestId, headers };
  seen.push(note);
  if (state.planted?.method === note.method) {
    const { status, headers, body } = state.planted;
    state.planted = null;
    return status ? outgoing.writeHead(status, headers).end(body) : outgoing.destroy();
  }
  const left = new AbortController();
  outgoing.on("close", () => left.abort());
  const request = new Request(address(), { method, headers, body, signal: left.signal });
  const response = (issuer && (await challenge(note))) || (await serve(request));
  note.status = response.status;
  outgoing.writeHead(response.status, Object.fromEntries(response.headers)).flushHeaders();
  await pipeline(response.body ? Readable.fromWeb(response.body) : [], outgoing).catch(() => outgoing.destroy());
});
const address = () => `${tls ? "https" : "http"}://127.0.0.1:${port}/mcp`;
await once(server.listen(0, "127.0.0.1"), "listening");
const { port } = server.address();

const steps = {
  seen: () => seen,
  waiting: () => state.waiting,
  sessions: () => sessions.size,
  // Answers the next request with this method in the server's place, or with no status hangs up on it.
  plant: (planted) => Boolean((state.planted = planted)),
  restart: ({ version }) => (sessions.clear(), (state.version = version)),
  spurn: () => state.spurned.push(...seen.flatMap(({ headers }) => headers.authorization?.replace("Bearer ", "") ?? [])),
  describe: (descriptions) => Boolean((state.descriptions = descriptions)),
  change: () => (handler.notify.toolsChanged(), true),
  // The status that a request with this token would get.
  async probe({ token }) {
    return (await challenge({ headers: { authorization: `Bearer ${token}` } }))?.status ?? 200;
  },
};

const print = (result) => process.stdout.write(`${JSON.stringify(result)}\n`);
console.log = console.error;
print(address());
for await (const line of createInterface({ input: process.stdin })) {
  const { step, ...params } = JSON.parse(line);
  print(await steps[step](params));
}
process.exit();
