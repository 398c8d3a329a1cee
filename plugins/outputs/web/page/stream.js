// One connection carries every camera, since a browser allows only six to a host.

const SILENCE_MS = 4000;
const RETRY_MS = 1000;
const NEWLINE = 10;

/** Keeps reading while the tab can be seen. `onBreak` gets the daemon's reason, if it gave one. */
export async function follow(onMessage, onBreak) {
  let connection;
  document.addEventListener("visibilitychange", () => document.hidden && connection?.abort());
  for (;;) {
    while (document.hidden) {
      await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
    }
    connection = new AbortController();
    const reason = await read(connection, onMessage).catch(() => undefined);
    connection.abort();
    onBreak(reason);
    if (!document.hidden) await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  }
}

async function read(connection, onMessage) {
  // The daemon speaks every second. One that is frozen or unplugged closes nothing.
  async function inTime(promise) {
    const timer = setTimeout(() => connection.abort(), SILENCE_MS);
    return promise.finally(() => clearTimeout(timer));
  }

  const response = await inTime(fetch("page/live", { signal: connection.signal }));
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
