// Building elements. Strings only ever become text nodes or attribute values, never markup.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.entries(value).forEach((property) => element.style.setProperty(...property));
    else if (value != null) element.setAttribute(name, value);
  }
  return put(element, children);
}

/** Replaces an element's children. Lists are flattened, and what is absent is left out. */
function put(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return element;
}

/** An element from a name such as `div.row.wide`. */
function html(name, attributes = {}, ...children) {
  const [tag, ...classes] = name.split(".");
  return fill(document.createElement(tag), { class: classes.join(" ") || null, ...attributes }, children);
}

const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const byId = (id) => document.getElementById(id);
const note = (...text) => html("p.note", {}, text);
const swatch = (colour) => html("i.swatch", { style: { background: colour } });

function panel(id, title, controls, ...content) {
  const heading = html("div.heading", {}, html("h2", {}, title), controls);
  return html("section.panel", { id, "aria-label": title }, heading, content);
}

/** Buttons of which one is pressed, from an object of values and their labels. */
function choice(label, options, initial, choose) {
  const buttons = Object.entries(options).map(([value, text]) => {
    const onclick = (event) => {
      buttons.forEach((button) => button.setAttribute("aria-pressed", button === event.currentTarget));
      choose(value);
    };
    return html("button", { type: "button", "aria-pressed": value === initial, onclick }, text);
  });
  return html("div.choice", { role: "group", "aria-label": label }, buttons);
}

/** A drop-down list. `choose` gets the position of the option. */
function picker(label, options, picked, choose) {
  const onchange = (event) => choose(event.target.selectedIndex);
  // The browser would put back an earlier choice, without what belongs to it.
  return html(
    "select",
    { "aria-label": label, autocomplete: "off", onchange },
    options.map((text, index) => html("option", { selected: index === picked ? "" : null }, text)),
  );
}

function showTip(x, y, ...content) {
  const tip = put(byId("tip"), content);
  tip.hidden = false;
  const left = x + 16 + tip.offsetWidth < innerWidth ? x + 16 : x - 16 - tip.offsetWidth;
  tip.style.left = `${Math.max(4, left)}px`;
  tip.style.top = `${Math.max(4, Math.min(y + 16, innerHeight - tip.offsetHeight - 4))}px`;
}

function hideTip() {
  byId("tip").hidden = true;
}

/** The attributes that give an element a tip, under the pointer or with the focus. */
function withTip(content) {
  const onfocus = ({ target }) => {
    const { left, bottom } = target.getBoundingClientRect();
    if (target.matches(":focus-visible")) showTip(left, bottom - 8, content());
  };
  const onpointermove = (event) => showTip(event.clientX, event.clientY, content());
  return { onfocus, onpointermove, onblur: hideTip, onpointerleave: hideTip };
}
