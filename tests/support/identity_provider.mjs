// Runs oidc-provider, a certified OpenID Connect provider, for tests/support/identity_provider.py.
// Usage: node identity_provider.mjs FOLDER_OF_NODE_MODULES PORT DIRECTORY_FILE
import { generateKeyPairSync } from "node:crypto";
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";

const [modules, port, directoryFile] = process.argv.slice(2);
const load = (name) => import(createRequire(`${modules}/`).resolve(name));
const { default: Provider } = await load("oidc-provider");
const { SignJWT, decodeJwt } = await load("jose");

// It is read for each request, so that a test can change people and faults at any time.
const directory = () => JSON.parse(readFileSync(directoryFile));
const newKey = () => generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey;
const key = newKey();

const provider = new Provider(`http://127.0.0.1:${port}`, {
  jwks: { keys: [{ ...key.export({ format: "jwk" }), kid: "only" }] },
  cookies: { keys: ["only for tests"] },
  clients: directory().clients,
  claims: { email: ["email", "email_verified"], profile: ["preferred_username"], groups: ["groups"] },
  pkce: { required: () => true },
  rotateRefreshToken: true,
  issueRefreshToken: () => !directory().no_refresh_tokens,
  features: { devInteractions: { enabled: false } },
  findAccount: (_, sub) =>
    directory().people[sub] && { accountId: sub, claims: () => ({ sub, ...directory().people[sub] }) },
  // A company's own applications need no consent.
  async loadExistingGrant({ oidc }) {
    const grant = new provider.Grant({ clientId: oidc.client.clientId, accountId: oidc.session.accountId });
    grant.addOIDCScope(oidc.params.scope);
    await grant.save();
    return grant;
  },
});

provider.use(async (context, next) => {
  const { is_down, id_token_claims, wrong_key } = directory();
  if (is_down) return void (context.status = 503);
  if (context.path.startsWith("/interaction/")) return askForLogin(context);
  await next();
  if (context.body?.id_token && (id_token_claims || wrong_key)) {
    context.body.id_token = await new SignJWT({ ...decodeJwt(context.body.id_token), ...id_token_claims })
      .setProtectedHeader({ alg: "RS256", kid: "only" })
      .sign(wrong_key ? newKey() : key);
  }
});

// The provider's own sample page loads a font from another site.
async function askForLogin(context) {
  const accountId = context.query.login;
  if (accountId) {
    const result = { login: { accountId } };
    return context.redirect(await provider.interactionResult(context.req, context.res, result));
  }
  context.type = "html";
  context.body = `<meta name="viewport" content="width=device-width">
    <form><label>Login <input name="login"></label><button>Continue</button></form>`;
}

provider.listen(port, "127.0.0.1");
// It ends with the test's process, even if that is killed.
process.stdin.on("end", () => process.exit()).resume();
