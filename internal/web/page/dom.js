// Elements and words. Text reaches the page only as text nodes, so no name can become markup.

const byID = id => document.getElementById(id);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.flat(Infinity).filter(Boolean).map(child => child instanceof Node ? child : printable(child)));
  return element;
}

const el = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) => fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// printable escapes control characters, and those that would reorder the text around them.
function printable(text) {
  return text.replace(/[\p{Cc}\p{Bidi_Control}]/gu, c => `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

const span = (className, text) => el("span", {class: className}, text);
const piece = (text, className = "") => span(`piece ${className}`, text);
const note = text => el("p", {class: "faint"}, text);
const block = (title, ...content) => el("div", {"data-key": title}, el("h2", {}, title), ...content);
const joined = (parts, separator) => parts.filter(Boolean).map((part, i) => [i > 0 && separator, part]);

// table takes rows as {key, cells}, or as cells alone if they never move. Only the column that is wide may wrap.
function table(rows, {headings, wide = 0} = {}) {
  const row = (tag, cells, key = "") => el("tr", {"data-key": key}, cells.map((cell, i) => el(tag, i === wide ? {class: "wide"} : {}, cell)));
  return el("table", {}, headings && row("th", headings), rows.filter(Boolean).map(r => row("td", r.cells ?? r, r.key)));
}

function size(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  let unit = 0;
  for (; bytes >= 1024 && unit < units.length - 1; unit++) bytes /= 1024;
  return `${bytes.toFixed(unit > 0 ? 1 : 0)} ${units[unit]}`;
}

const numberFormat = new Intl.NumberFormat("en");
const speed = bytesPerSecond => `${size(bytesPerSecond)}/s`;
const number = n => numberFormat.format(n);
const count = (n, one, many = `${one}s`) => `${number(n)} ${n === 1 ? one : many}`;
const percent = share => `${Math.round(100 * Math.min(1, share))}%`;
const clockTime = time => new Date(time).toTimeString().slice(0, 8);
const sum = values => values.reduce((total, value) => total + value, 0);
