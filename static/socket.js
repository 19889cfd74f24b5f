// A socket that comes back after any close, or after silence, and resumes from its cursor.

const RELOAD = 4401;
const SILENCE_MS = 20_000; // The server speaks every five seconds.
const LONGEST_WAIT_MS = 5_000;

export function follow(path, cursor, onMessage, onConnected) {
  let failures = 0;

  function connect() {
    const url = new URL(`${path}?after=${cursor}`, location.href);
    url.protocol = url.protocol.replace("http", "ws");
    const socket = new WebSocket(url);
    let silence = setTimeout(retry, SILENCE_MS);
    let parts = []; // Of a message that is too long to come whole.

    function retry(closing) {
      clearTimeout(silence);
      socket.onclose = socket.onmessage = null;
      socket.close();
      if (closing?.code === RELOAD) return location.reload();
      onConnected(false);
      if (failures > 2) leaveIfSignedOut();
      setTimeout(connect, Math.min(250 * 2 ** failures++, LONGEST_WAIT_MS));
    }

    socket.onclose = retry;
    socket.onmessage = ({ data }) => {
      clearTimeout(silence);
      silence = setTimeout(retry, SILENCE_MS);
      failures = 0;
      onConnected(true);
      let message = JSON.parse(data);
      if ("part" in message) {
        parts.push(message.part);
        if (message.more) return;
        message = JSON.parse(parts.join(""));
        parts = [];
      }
      onMessage(message);
      cursor = message.cursor;
    };
  }

  connect();
}

/** A refused socket does not say why. Someone who was signed out should not wait for ever. */
async function leaveIfSignedOut() {
  const answer = await fetch(location.pathname, { method: "HEAD", redirect: "manual" }).catch(() => null);
  if (answer?.type === "opaqueredirect") location.reload();
}
