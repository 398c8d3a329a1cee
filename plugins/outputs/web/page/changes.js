// Every change goes through `change`, which asks for the sign-in when it is needed.

import { sentence, toast } from "./dom.js";
import { signInWith } from "./token.js";

const [dialog, button] = ["sign-in", "session"].map((id) => document.getElementById(id));
let session = { signed_in: false, is_viewing_open: true };

/**
 * Posts to a `change_route`, and resolves to whether the change was made. A refusal's reason goes to `onRefusal`.
 * Someone who closes the sign-in form needs no reason.
 */
export async function change(path, fields = {}, onRefusal = (reason) => toast(reason, "bad")) {
  const request = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(fields) };
  try {
    let response = await fetch(path, request);
    if (response.status === 401) {
      if (!(await signIn())) return false;
      response = await fetch(path, request);
    }
    if (!response.ok) onRefusal(sentence((await response.json()).error));
    return response.ok;
  } catch {
    onRefusal("The daemon does not answer.");
    return false;
  }
}

export async function showSession() {
  const response = await fetch("page/session").catch(() => null);
  if (response?.ok) session = await response.json();
  Object.assign(button, { hidden: false, textContent: session.signed_in ? "Sign out" : "Sign in" });
  // The link may have been opened in another tab.
  if (response?.ok && session.signed_in && dialog.open) dialog.close("done");
}

function signIn() {
  dialog.querySelector("form").reset();
  dialog.querySelector(".warning").hidden = true;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "done"), { once: true });
  });
}

async function signOut() {
  if (!(await change("sign-out"))) return;
  if (session.is_viewing_open) showSession();
  else location.reload();
}

signInWith(dialog.querySelector("form"), () => {
  dialog.close("done");
  showSession();
});
dialog.querySelector(".cancel").onclick = () => dialog.close();
button.onclick = () => (session.signed_in ? signOut() : signIn());
addEventListener("focus", () => dialog.open && showSession());
