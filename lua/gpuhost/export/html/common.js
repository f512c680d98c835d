// What all sections share. A run's text reaches the page only as text nodes or on a canvas, never as markup.

/** The values of the data blocks of one name. Each block can be read once, as it is dropped to save memory. */
function* blocks(name) {
  for (const block of document.querySelectorAll(`script[data-name="${name}"]`)) {
    yield JSON.parse(block.textContent);
    block.remove();
  }
}

function data(name) {
  return [...blocks(name)][0];
}

/** An element with properties and children. Children that are null, undefined or false are left out. */
function h(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  for (const child of children.flat()) if (child != null && child !== false) element.append(child);
  return element;
}

/** Adds a section and its link, and returns it with its toolbar. */
function addSection(id, title, className = "") {
  const toolbar = h("div", { className: "toolbar" }, h("h2", {}, title));
  const section = h("section", { id, className }, toolbar);
  document.querySelector("main").append(section);
  document.querySelector("nav").append(h("a", { href: `#${id}` }, title));
  return { section, toolbar };
}

/** Buttons of which one is pressed. `choose` gets its place, at once for the first. */
function choices(titles, choose) {
  const press = (place) => {
    buttons.forEach((button, i) => button.setAttribute("aria-pressed", i === place));
    choose(place);
  };
  const buttons = titles.map((title, i) => h("button", { onclick: () => press(i) }, title));
  press(0);
  return h("div", { className: "choices" }, buttons);
}

function searchBox(placeholder, search) {
  const box = h("input", { type: "search", className: "end", placeholder, ariaLabel: placeholder });
  box.oninput = () => search(box.value.toLowerCase());
  return box;
}

/** A list of [label, value], without those that have no value. */
function definitions(pairs) {
  return h(
    "dl",
    {},
    pairs
      .filter(([, value]) => value)
      .flatMap(([label, value]) => {
        const className = ["Beware", "Failed", "Status"].includes(label) ? "warning" : "";
        return [h("dt", { className }, label), h("dd", { className }, value)];
      }),
  );
}

const shortened = (text, length) => (text.length > length ? `${text.slice(0, length - 1)}…` : text);
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));

function showTip(event, title, pairs) {
  const tip = document.getElementById("tip");
  tip.replaceChildren(h("b", {}, shortened(title, 400)), definitions(pairs));
  Object.assign(tip.style, { left: 0, top: 0 });
  tip.hidden = false;
  const below = event.clientY + 16;
  tip.style.left = `${clamp(event.clientX + 12, 0, innerWidth - tip.offsetWidth - 20)}px`;
  tip.style.top = `${below + tip.offsetHeight > innerHeight ? event.clientY - tip.offsetHeight - 8 : below}px`;
}

function hideTip() {
  document.getElementById("tip").hidden = true;
}

// Numbers, written as `gpuhost report` writes them.

const TIME_UNITS = ["ns", "us", "ms", "s"];
const BYTE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];

function rounded(value) {
  const size = Math.abs(value);
  return size > 0 && size < 0.1 ? value.toPrecision(2) : value.toFixed(size >= 99.95 ? 0 : size >= 9.995 ? 1 : 2);
}

function scaled(value, base, units) {
  let unit = 0;
  for (; unit < units.length - 1 && Math.abs(value) >= base - 0.5; unit++) value /= base;
  return `${unit ? rounded(value) : value.toFixed(0)} ${units[unit]}`;
}

const duration = (ns) => scaled(ns, 1000, TIME_UNITS);
const bytes = (count) => scaled(count, 1024, BYTE_UNITS);
const percent = (share) => `${(100 * share).toFixed(1)}%`;
const number = (value) => value.toLocaleString("en-US", Number.isInteger(value) ? {} : { maximumSignificantDigits: 6 });
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

/** The least of 1, 2 and 5 times a power of ten that is not below `least`. */
function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= least * (1 - 1e-9));
}

/** The first place below `count` for which `isReached` holds; it must hold for all later ones too. */
function firstWhere(count, isReached, from = 0) {
  let [low, high] = [from, count];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (isReached(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}

// Colours and canvases.

const HUES = [214, 28, 152, 340, 262, 48, 188, 4, 98, 298, 236, 170];

/** A name has the same hue in the timeline and in the flame graph, whatever number it ends in. */
function hueOf(name) {
  let hash = 7;
  let length = name.length;
  while ("0123456789".includes(name[length - 1])) length--;
  for (let i = 0; i < length; i++) hash = (Math.imul(hash, 31) + name.charCodeAt(i)) >>> 0;
  return HUES[(hash % 1009) % HUES.length];
}

const seriesColour = (place) => `hsl(${HUES[place % HUES.length]} 68% var(--stroke-lightness))`;

/** The style sheet's colours, for canvases. */
const theme = {};

function setTheme(name) {
  document.documentElement.dataset.theme = name;
  const style = getComputedStyle(document.documentElement);
  for (const key of ["band", "line", "text", "faint", "accent"]) {
    theme[key] = style.getPropertyValue(`--${key}`);
  }
  theme.fills = new Map(HUES.map((hue) => [hue, `hsl(${hue} ${style.getPropertyValue("--fill-tone")})`]));
  dispatchEvent(new Event("theme"));
}

/** Calls `draw` in the next frame after the element's width or the theme changes, or the result is called. */
function keepDrawn(element, draw) {
  let [isDue, width] = [false, 0];
  const request = () => {
    if (isDue) return;
    isDue = true;
    requestAnimationFrame(() => {
      isDue = false;
      if (element.isConnected) draw();
    });
  };
  new ResizeObserver(() => {
    if (element.clientWidth !== width) request();
    width = element.clientWidth;
  }).observe(element);
  addEventListener("theme", request);
  return request;
}

/** Clears a canvas, gives it a height, and returns a context that counts in CSS pixels. */
function freshContext(canvas, height) {
  canvas.style.height = `${height}px`;
  canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = `11px ${getComputedStyle(canvas).fontFamily}`;
  context.textBaseline = "middle";
  return context;
}

/** Writes as much of a text as fits in a width. */
function writeWithin(context, text, x, y, width) {
  if (width < 20) return;
  let shown = shortened(text, Math.ceil(width / 4));
  for (let used; shown.length > 2 && (used = context.measureText(shown).width) > width; ) {
    shown = shortened(text, Math.min(shown.length - 1, Math.floor((shown.length * width) / used)));
  }
  context.fillText(shown, x, y);
}

/** A kernel's name without the "void" and the scopes that would fill its box. */
const boxLabel = (name) => name.replace(/^void (?:(?:\w+|\(anonymous namespace\)|<unnamed>)::)*(?=\w)/, "");
