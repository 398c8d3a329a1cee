// The header's state, and the notices under it.

import { element, setPill, setText } from "./dom.js";

const [engine, link, notices] = ["engine", "link", "notices"].map((id) => document.getElementById(id));
const OVERLOADED = "The board cannot keep up, so frames are lost. Lower a camera's fps, or choose a smaller model.";
let hasHealth = false;

export function showHealth(message) {
  if (message.type === "hello") {
    setText(engine, `${message.model} · ${message.backend} backend · v${message.version}`);
    if (!hasHealth) show([]);
  } else if (message.type === "health") {
    hasHealth = true;
    show(faultsIn(message));
  } else if (message.type === "break") {
    hasHealth = false;
    const text = message.reason ? `Waiting, because ${message.reason}.` : "The daemon does not answer. Trying again.";
    show([["Not connected", "bad", document.hidden ? "" : text]]);
  }
}

/** Each is a state, its tone and a notice. The worst comes first. */
function faultsIn({ problem, outputs, state_problem: state, reload_problem: reload, overloaded }) {
  return [
    problem && ["No detection", "bad", `The engine gives no results: ${problem}.`],
    ...Object.entries(outputs).map(([name, why]) => ["Output failing", "bad", `The output “${name}” fails: ${why}`]),
    state && ["Not saving", "bad", `The state is not being saved: ${state}`],
    reload && ["Reload refused", "warn", `The reload was refused, so the old configuration runs:\n${reload}`],
    overloaded && ["Overloaded", "warn", OVERLOADED],
  ].filter(Boolean);
}

function show(faults) {
  const [state, tone] = faults[0] ?? ["Connected", "good"];
  setPill(link, state, tone);
  const told = faults.filter(([, , text]) => text);
  while (notices.children.length > told.length) notices.lastChild.remove();
  told.forEach(([, tone, text], index) => {
    setPill(notices.children[index] ?? notices.appendChild(element("p", "notice")), text, tone);
  });
}
