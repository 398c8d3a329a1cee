// One connection carries every camera, since a browser allows only six to a host.

const SILENCE_MS = 4000;
const RETRY_MS = 1000;
const NEWLINE = 10;

let connection;
let [wanted, connectedWith] = ["", ""];

/** Chooses the pictures: all with {}, one camera's with {only: name}, and none with an empty name. */
export function watch(query) {
  wanted = String(new URLSearchParams(query));
  // Of several calls in a row, only the last counts.
  queueMicrotask(() => wanted !== connectedWith && connection?.abort());
}

/** Keeps reading while the tab can be seen. A message of the type `break` has the daemon's reason, if it gave one. */
export async function follow(onMessage) {
  document.addEventListener("visibilitychange", () => document.hidden && connection?.abort());
  for (;;) {
    while (document.hidden) {
      await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
    }
    [connection, connectedWith] = [new AbortController(), wanted];
    const reason = await read(connection, onMessage).catch(() => undefined);
    connection.abort();
    if (wanted !== connectedWith) continue;
    onMessage({ type: "break", reason });
    if (!document.hidden) await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  }
}

async function read(connection, onMessage) {
  // The daemon speaks every second. One that is frozen or unplugged closes nothing.
  async function inTime(promise) {
    const timer = setTimeout(() => connection.abort(), SILENCE_MS);
    return promise.finally(() => clearTimeout(timer));
  }

  const response = await inTime(fetch(`page/live?${connectedWith}`, { signal: connection.signal }));
  if (response.status === 401) location.reload();
  if (!response.ok) return (await inTime(response.json())).error;

  const reader = response.body.getReader();
  let unread = new Uint8Array();
  async function readMore() {
    const { value, done } = await inTime(reader.read());
    if (done) throw new Error("the stream has ended");
    const joined = new Uint8Array(unread.length + value.length);
    joined.set(unread);
    joined.set(value, unread.length);
    unread = joined;
  }
  async function take(count) {
    while (unread.length < count) await readMore();
    const taken = unread.subarray(0, count);
    unread = unread.subarray(count);
    return taken;
  }

  for (;;) {
    while (!unread.includes(NEWLINE)) await readMore();
    const text = new TextDecoder().decode(await take(unread.indexOf(NEWLINE) + 2));
    if (!text.startsWith("data:")) continue;
    const message = JSON.parse(text.slice("data:".length));
    if (message.type === "picture") message.jpeg = new Blob([await take(message.bytes)], { type: "image/jpeg" });
    onMessage(message);
  }
}
