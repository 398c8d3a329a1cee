import { element, fromHtml } from "../dom.js";

const SHOWN_AT_FIRST = 10;

/** Tick boxes for labels and groups. `value()` is null if none is ticked, which stands for all. */
export function labelPicker(legend, known, chosen) {
  const node = fromHtml(`<fieldset class="chips"><legend></legend></fieldset>`);
  node.firstChild.textContent = legend;
  const boxes = [...new Set([...(chosen ?? []), ...known])].map((label, index) => {
    const box = Object.assign(element("input", ""), { type: "checkbox", value: label, checked: chosen?.includes(label) });
    const chip = node.appendChild(element("label", "chip", label));
    chip.prepend(box);
    chip.hidden = index >= SHOWN_AT_FIRST && !box.checked;
    return box;
  });
  const folded = boxes.filter((box) => box.parentNode.hidden);
  if (folded.length) {
    const more = node.appendChild(Object.assign(element("button", "quiet", `${folded.length} more`), { type: "button" }));
    more.onclick = () => {
      for (const box of folded) box.parentNode.hidden = false;
      folded[0].focus();
      more.remove();
    };
  }
  const ticked = () => boxes.filter((box) => box.checked).map((box) => box.value);
  return { node, value: () => (ticked().length ? ticked() : null) };
}
