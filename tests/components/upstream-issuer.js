// A real authorization server on loopback. It prints its identifier, then takes one JSON step a line.
// "desk" is a public client for people, and "robot" a confidential one for itself.
// Usage: upstream-issuer.js ROBOT_SECRET
import { once } from "node:events";
import { createServer } from "node:http";
import { createInterface } from "node:readline";
import { exportJWK, generateKeyPair } from "jose";
import Provider from "oidc-provider";

const { URL, URLSearchParams, fetch } = globalThis;
// The provider's notices would be taken for results.
console.info = console.error;

const settings = { seconds: 3600, refreshes: true, metadata: {}, redirect: null, planted: {} };
const exchanges = [];
const grants = [];
const server = createServer((request, response) => {
  if (request.url === "/token" && settings.redirect) return response.writeHead(307, { location: settings.redirect }).end();
  const planted = settings.planted[request.url];
  if (planted) return response.writeHead(planted.status, planted.headers).end(JSON.stringify(planted.body));
  return answer(request, response);
});
await once(server.listen(0, "127.0.0.1"), "listening");
const issuer = `http://127.0.0.1:${server.address().port}`;

const key = await exportJWK((await generateKeyPair("ES256", { extractable: true })).privateKey);
const provider = new Provider(issuer, {
  jwks: { keys: [key] },
  clientDefaults: { id_token_signed_response_alg: "ES256" },
  clients: [
    {
      client_id: "desk",
      application_type: "native",
      token_endpoint_auth_method: "none",
      grant_types: ["authorization_code", "refresh_token"],
      redirect_uris: ["http://127.0.0.1/callback"],
    },
    { client_id: "robot", client_secret: process.argv[2], grant_types: ["client_credentials"], response_types: [], redirect_uris: [] },
  ],
  pkce: { required: () => true },
  issueRefreshToken: () => settings.refreshes,
  // A second use of a refresh token then ends the whole login.
  rotateRefreshToken: true,
  ttl: { AccessToken: () => settings.seconds, ClientCredentials: () => settings.seconds },
  features: {
    clientCredentials: { enabled: true },
    revocation: { enabled: true },
    resourceIndicators: {
      enabled: true,
      getResourceServerInfo: (_, audience) => ({ audience, scope: "read write admin", accessTokenFormat: "jwt", jwt: { sign: { alg: "ES256" } } }),
    },
  },
});
provider.on("grant.saved", (grant) => grants.push(grant));
provider.use(async (context, next) => {
  await next();
  if (context.path.startsWith("/.well-known/") && context.status === 200) Object.assign(context.body, settings.metadata);
  if (context.path.startsWith("/token")) exchanges.push({ path: context.path, form: context.oidc.body, status: context.status, answer: context.body });
});
const answer = provider.callback();

const steps = {
  set: (changes) => Boolean(Object.assign(settings, changes)),
  exchanges: () => exchanges,
  withdraw: async () => (await Promise.all(grants.map((grant) => grant.destroy()))).length,
  // Does what a person's browser would, and gives the address to which the issuer sends it back.
  async browse({ page, user, declines }) {
    const cookies = new Map();
    let [url, body] = [new URL(page)];
    while (url.origin === issuer) {
      const headers = { cookie: [...cookies.values()].join("; ") };
      const response = await fetch(url, { method: body ? "POST" : "GET", headers, body, redirect: "manual" });
      for (const cookie of response.headers.getSetCookie()) cookies.set(cookie.split("=")[0], cookie.split(";")[0]);
      const [location, text] = [response.headers.get("location"), await response.text()];
      const prompt = text.match(/name="prompt" value="(\w+)"/)?.[1];
      if (location) [url, body] = [new URL(location, url)];
      else if (!prompt) return { stuck: text };
      else if (declines) url = new URL(`${url}/abort`);
      else body = new URLSearchParams({ prompt, login: user, password: "any" });
    }
    return url.href;
  },
  visit: async ({ address }) => (await fetch(address)).status,
};

console.log(JSON.stringify(issuer));
for await (const line of createInterface({ input: process.stdin })) {
  const { step, ...params } = JSON.parse(line);
  console.log(JSON.stringify(await steps[step](params)));
}
process.exit();
