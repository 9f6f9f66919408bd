// Follows a feed (see web/feeds.py): shows its progress and headline, and hands its other parts to charts and walls.

function patched(old, [kind, ...details]) {
  if (kind === "set") return details[0];
  if (kind === "text") return old.slice(0, details[0]) + details[1];
  const result = kind === "keys" ? { ...old } : [...old.slice(0, details[0]), ...details[1]];
  for (const [key, change] of Object.entries(kind === "keys" ? details[0] : details[2])) result[key] = patched(result[key], change);
  if (kind === "keys") details[1].forEach((key) => delete result[key]);
  return result;
}

async function fetched(url) {
  const response = await fetch(url, { cache: "no-store" });
  if (!response.ok) throw new Error(response.statusText);
  return response.json();
}

function show(view, content) {
  const { status, fraction, headline, state, parts = {} } = content;
  if (status !== undefined) [view.status.textContent, view.bar.value] = [status, fraction];
  [view.claim.textContent, view.details.textContent] = headline ?? ["", ""];
  for (const [name, part] of Object.entries(parts)) {
    const address = `${view.data.channel} ${name}`;
    if (fedParts[address] !== (fedParts[address] = part)) announce("part", address);
  }
  if (state === undefined || state === view.data.state || state === view.told) return;
  view.told = state;
  requestAnimationFrame(() => view.tellServer("state", state)); // so that the headline is painted first
}

async function follow(view, url) {
  const rest = (seconds) => new Promise((wake) => setTimeout(wake, 1000 * seconds));
  let [version, content] = [null, null];
  while (view.root.isConnected && view.data.url === url && !content?.is_last) {
    try {
      if (version === null) ({ version, content } = await fetched(`${url}/whole.json`));
      let change;
      while ((change = await fetched(`${url}/after-${version}.json`))) {
        [version, content] = [version + 1, patched(content, change)];
        if (content.is_last) break;
      }
      if (view.root.isConnected && view.data.url === url) show(view, content);
      await rest(view.data.seconds);
    } catch {
      version = null; // it fell too far behind, or the server is away. The page names the feed again within seconds
      await rest(1);
    }
  }
}

function create(parent) {
  const root = element("div", parent, { className: "feed" });
  const view = { root, status: element("div", root, { role: "status" }), bar: element("progress", root, { ariaLabel: "Progress" }) };
  return Object.assign(view, { claim: element("h3", root), details: element("p", root) });
}

export default function ({ data, parentElement, setTriggerValue }) {
  const view = (parentElement.explorerFeed ??= create(parentElement));
  const isNew = view.data?.url !== data.url;
  Object.assign(view, { data, tellServer: setTriggerValue });
  if (!isNew) return;
  [view.status.textContent, view.bar.value, view.told] = [data.status, data.fraction, null];
  follow(view, data.url);
}
