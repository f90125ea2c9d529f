// SPDX-License-Identifier: MIT
// Building elements. Text is only ever added as text, never parsed as markup.
"use strict";

/** h("a.button", {href, onclick}, "text", element, [more]). Null and false are skipped. */
function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  if (rest[0]?.constructor === Object) {
    for (const [name, value] of Object.entries(rest.shift())) {
      if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
      else if (name === "style") Object.assign(element.style, value);
      else if (value !== false && value != null) element.setAttribute(name, value);
    }
  }
  return fill(element, rest);
}

function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity)) {
    if (child !== false && child !== "" && child != null) element.append(child);
  }
  return element;
}

function svg(tag, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

function section(id, title, hint, ...content) {
  return h("section", { id }, h("h2", title), hint && h("p.hint", hint), content);
}

function table(headings, rows) {
  const head = h(
    "thead",
    h(
      "tr",
      headings.map((text) => h("th", { scope: "col" }, text)),
    ),
  );
  return h("div.scroll", h("table", head, h("tbody", rows)));
}

function counted(count, noun) {
  return `${count.toLocaleString("en-US")} ${noun}${count === 1 ? "" : "s"}`;
}

function capitalised(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/** Make the buttons in `container` one stop for the Tab key; `pick` says where an arrow goes. */
function roveFocus(container, pick) {
  const focus = (button) => {
    container.querySelector("[tabindex='0']")?.setAttribute("tabindex", -1);
    button.setAttribute("tabindex", 0);
  };
  container.addEventListener("focusin", (event) => focus(event.target));
  container.addEventListener("keydown", (event) => {
    if (!event.key.startsWith("Arrow") || event.altKey) return;
    event.preventDefault();
    pick(event.target, event.key.slice("Arrow".length))?.focus();
  });
}

/** The button nearest to `from` on the screen in a direction: "Left", "Right", "Up" or "Down". */
function nearestButton(container, from, direction) {
  const origin = from.getBoundingClientRect();
  const isVertical = direction === "Up" || direction === "Down";
  const sign = direction === "Down" || direction === "Right" ? 1 : -1;
  let best = null;
  let least = Infinity;
  for (const button of container.querySelectorAll("button")) {
    const box = button.getBoundingClientRect();
    const [down, right] = [box.top - origin.top, box.left - origin.left];
    const aside = box.left <= origin.left + 1 && origin.left + 1 < box.right ? 0 : Math.abs(right);
    const ahead = sign * (isVertical ? down : right);
    const distance = isVertical ? 1000 * ahead + aside : ahead + 1000 * Math.abs(down);
    if (ahead > 1 && distance < least) [best, least] = [button, distance];
  }
  return best;
}
