// The parts of the dashboard that must run in the browser. Each is set up once per tab.

// Tokens are not kept in a cookie, which would be sent to every other port of this host.
const KEYS = { typed: "tierwatch.typed-token", linked: "tierwatch.token" };
const known = {};
// A link's token, until the server has answered. A click on a page's link may already have changed
// the address, so it is first read from the address that the tab was opened with.
let fresh = tokenIn(performance.getEntriesByType("navigation")[0].name);
let retry;
const tabs = new BroadcastChannel("tierwatch");

export default function ({ data, setTriggerValue }) {
  if (!window.tierwatchReady) {
    window.tierwatchReady = true;
    followLinksInPlace();
    keepDetailsOpen();
  }
  const offer = () => {
    fresh = takeTokenFromAddress() ?? fresh;
    setTriggerValue("tokens", { ...keptTokens(), fresh });
  };
  // Streamlit drops an offer if the visitor goes to another page at the same moment.
  const keepOffering = (pause) => {
    offer();
    retry = setTimeout(keepOffering, pause, 2 * pause);
  };
  // A link can be pasted into an open tab, and another tab can sign in or out.
  window.onhashchange = () => location.hash.startsWith("#token=") && offer();
  window.onstorage = ({ key }) => Object.values(KEYS).includes(key) && offer();
  clearTimeout(retry);
  if (data.linked === null) {
    keepOffering(3000);
  } else {
    fresh = null;
    keepTokens(data);
  }
  shareSession(data.hasSession);
}

// Streamlit reads cookies only as a page loads, so a signed-out tab reloads when another signs in.
function shareSession(hasSession) {
  if (hasSession && !known.hasSession) tabs.postMessage("signed in");
  known.hasSession = hasSession;
  tabs.onmessage = () => hasSession || known.typed || location.reload();
}

function keptTokens() {
  for (const [kind, key] of Object.entries(KEYS)) known[kind] = localStorage.getItem(key) ?? "";
  return known;
}

// Only a change is written, so that an old tab does not undo what another tab did.
function keepTokens(tokens) {
  for (const [kind, key] of Object.entries(KEYS)) {
    if (tokens[kind] === known[kind]) continue;
    known[kind] = tokens[kind];
    if (tokens[kind]) localStorage.setItem(key, tokens[kind]);
    else localStorage.removeItem(key);
  }
}

// The token leaves the address bar, so that nobody shares it along with a page's address.
function takeTokenFromAddress() {
  const token = tokenIn(location.href);
  if (token) history.replaceState(history.state, "", location.pathname + location.search);
  return token;
}

function tokenIn(address) {
  return new URLSearchParams(new URL(address).hash.slice(1)).get("token");
}

// A link only changes the browser's history. Streamlit reacts to that without a page load.
function followLinksInPlace() {
  document.addEventListener("click", (event) => {
    const link = event.target.closest(".tw a[href]:not(.sign-in)");
    const elsewhere = event.ctrlKey || event.metaKey || event.shiftKey;
    if (!link || link.target || elsewhere || link.origin !== location.origin) return;
    event.preventDefault();
    history.pushState(null, "", link.href);
    dispatchEvent(new PopStateEvent("popstate"));
    document.querySelector('[data-testid="stMain"]').scrollTo(0, 0);
  });
}

// A live list is drawn again when it changes, which would close the row being read.
function keepDetailsOpen() {
  // A row can be opened before this script has loaded.
  const open = new Set([...document.querySelectorAll(".tw details[open]")].map(({ id }) => id));
  const remember = ({ target }) => (target.open ? open.add(target.id) : open.delete(target.id));
  document.addEventListener("toggle", remember, true);
  new MutationObserver(() => {
    for (const details of document.querySelectorAll(".tw details[id]:not([data-seen])")) {
      details.dataset.seen = "";
      details.open = open.has(details.id);
    }
  }).observe(document.body, { childList: true, subtree: true });
}
