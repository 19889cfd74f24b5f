// Passkeys, and keeping the place on a page (`#approval-7`) through signing in.

// The server never sees that part of the address, but the browser brings it to the sign-in page.
if (location.hash) {
  for (const field of document.getElementsByName("next")) field.value = field.value.split("#")[0] + location.hash;
  for (const link of document.querySelectorAll("[data-keeps-place]")) link.search += encodeURIComponent(location.hash);
}

for (const form of document.querySelectorAll("[data-passkey]")) {
  form.querySelector("button").disabled = false; // Until now it would have sent no passkey.
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const [button, refusal] = [form.querySelector("button"), form.querySelector(".refusal")];
    button.disabled = refusal.hidden = true;
    try {
      const credential = await webauthnJSON[form.dataset.passkey](await challengeFor(form));
      form.elements.credential.value = JSON.stringify(credential);
      form.submit();
    } catch (error) {
      refusal.textContent = SENTENCES[error.name] ?? error.message;
      button.disabled = refusal.hidden = false;
    }
  });
}

const SENTENCES = {
  NotAllowedError: "No passkey was used. It was cancelled, or this device has none for the console.",
  InvalidStateError: "This device has a passkey for you already.",
};

async function challengeFor(form) {
  // With this header, a refusal comes as a sentence and not as a page.
  const headers = { "HX-Request": "true" };
  const answer = await fetch(form.dataset.challenge, { method: "POST", headers, body: new FormData(form) });
  if (answer.ok) return answer.json();
  const isSentence = answer.headers.get("Content-Type")?.startsWith("text/plain");
  throw new Error(isSentence ? await answer.text() : "That failed. Reload the page and try again.");
}
