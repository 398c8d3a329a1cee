/** Makes a form sign in without leaving the page, so that the address and the Back button stay as they were. */
export function signInWith(form, onSignedIn) {
  const [input, warning] = [form.querySelector("input"), form.querySelector(".warning")];
  form.onsubmit = async (event) => {
    event.preventDefault();
    const problem = await offer(input.value.trim());
    Object.assign(warning, { textContent: problem, hidden: !problem });
    if (problem) return input.select();
    onSignedIn();
  };
}

/** Takes the token, or the whole link that holds it. Resolves to what is wrong. */
async function offer(text) {
  const token = new URLSearchParams(text.match(/^https?:\/\/[^?]*\?(.*)/)?.[1]).get("token") ?? text;
  try {
    const response = await fetch("./", { method: "POST", body: new URLSearchParams({ token }), redirect: "manual" });
    if (response.type === "opaqueredirect") return "";
    return response.status === 401 ? "That is not the token." : `Refused: ${(await response.json()).error}.`;
  } catch {
    return "The daemon does not answer.";
  }
}
