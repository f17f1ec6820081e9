// The TypeScript SDK's MCP server behind its OAuth routes. It approves everyone, and rotates
// tokens. It prints its URL, and then a line for each grant. The first token lasts four seconds.
import { randomUUID } from "node:crypto";
import { InvalidGrantError, InvalidTokenError } from "@modelcontextprotocol/sdk/server/auth/errors.js";
import { requireBearerAuth } from "@modelcontextprotocol/sdk/server/auth/middleware/bearerAuth.js";
import { getOAuthProtectedResourceMetadataUrl, mcpAuthRouter } from "@modelcontextprotocol/sdk/server/auth/router.js";
import { createMcpExpressApp } from "@modelcontextprotocol/sdk/server/express.js";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";

const clients = new Map(), challenges = new Map(), access = new Map(), refresh = new Set();

function issue(client, grant, seconds) {
  const tokens = { access_token: randomUUID(), refresh_token: randomUUID() };
  const expiresAt = Date.now() / 1000 + seconds;
  access.set(tokens.access_token, { clientId: client.client_id, scopes: [], expiresAt, grant });
  refresh.add(tokens.refresh_token);
  console.log(grant);
  return { ...tokens, token_type: "bearer", expires_in: seconds };
}

const provider = {
  clientsStore: {
    getClient: (id) => clients.get(id),
    registerClient: (client) => clients.set(client.client_id, client) && client,
  },
  async authorize(client, { codeChallenge, redirectUri, state }, response) {
    const code = randomUUID();
    challenges.set(code, codeChallenge);
    response.redirect(`${redirectUri}?${new URLSearchParams({ code, state })}`);
  },
  challengeForAuthorizationCode: async (client, code) => challenges.get(code),
  exchangeAuthorizationCode: async (client) => issue(client, "login", 4),
  async exchangeRefreshToken(client, token) {
    if (!refresh.delete(token)) throw new InvalidGrantError("It was used before.");
    return issue(client, "refresh", 3600);
  },
  async verifyAccessToken(token) {
    if (!access.has(token)) throw new InvalidTokenError("It is unknown.");
    return { token, ...access.get(token) };
  },
};

const app = createMcpExpressApp();
const listener = app.listen(0, "127.0.0.1", () => {
  const url = new URL(`http://127.0.0.1:${listener.address().port}/mcp`);
  const resourceMetadataUrl = getOAuthProtectedResourceMetadataUrl(url);
  app.use(mcpAuthRouter({ provider, issuerUrl: new URL(url.origin), resourceServerUrl: url }));
  app.post("/mcp", requireBearerAuth({ verifier: provider, resourceMetadataUrl }), async (request, response) => {
    const server = new McpServer({ name: "grants", version: "1" });
    server.registerTool("grant", {}, () => ({ content: [{ type: "text", text: `By ${request.auth.grant}.` }] }));
    const transport = new StreamableHTTPServerTransport({ sessionIdGenerator: undefined });
    await server.connect(transport);
    await transport.handleRequest(request, response, request.body);
  });
  console.log(url.href);
});
