// The header's state and its switch for armed, and the notices under it.

import { change } from "./changes.js";
import { element, setPill, setText } from "./dom.js";
import { Switch } from "./switches.js";

const [engine, link, notices] = ["engine", "link", "notices"].map((id) => document.getElementById(id));
const OVERLOADED = "The board cannot keep up, so frames are lost. Lower a camera's fps, or choose a smaller model.";
const armed = new Switch(["Armed", "Disarmed"], (on) => change("page/armed", { on }));
let hasHealth = false;

Object.assign(armed.node, { id: "armed", title: "While it is disarmed, sightd still records but sends no alerts" });
armed.set(null);
link.before(armed.node);

export function showHealth(message) {
  if (message.type === "hello" || message.type === "health") armed.set(message.armed);
  if (message.type === "hello") {
    setText(engine, `${message.model} · ${message.backend} backend · v${message.version}`);
    if (!hasHealth) show([]);
  } else if (message.type === "health") {
    hasHealth = true;
    show(faultsIn(message));
  } else if (message.type === "break") {
    hasHealth = false;
    armed.set(null);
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
