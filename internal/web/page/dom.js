// Elements and words. Text reaches the page only as text nodes, so no name can become markup.

const byID = id => document.getElementById(id);

function el(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.flat().filter(Boolean).map(child => child instanceof Node ? child : printable(child)));
  return element;
}

// printable escapes control characters, and those that would reorder the text around them.
function printable(text) {
  return text.replace(/[\p{Cc}\p{Bidi_Control}]/gu, c => `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

// patch changes only what differs, so that a refresh loses no click, focus or selected text.
function patch(parent, children) {
  children.filter(Boolean).forEach((fresh, i) => {
    const old = parent.childNodes[i];
    if (!old) parent.append(fresh);
    else if (old.isEqualNode(fresh)) return;
    else if (old instanceof Element && old.cloneNode().isEqualNode(fresh.cloneNode())) patch(old, [...fresh.childNodes]);
    else old.replaceWith(fresh);
  });
  for (const extra of [...parent.childNodes].slice(children.filter(Boolean).length)) extra.remove();
}

const span = (className, text) => el("span", {class: className}, text);
const note = text => el("p", {class: "faint"}, text);
const block = (title, ...content) => el("div", {}, el("h2", {}, title), ...content);

function table(headings, rows) {
  const row = (tag, cells) => el("tr", {}, cells.map(cell => el(tag, {}, cell)));
  return el("table", {}, headings.length > 0 && row("th", headings), rows.map(cells => row("td", cells)));
}

function size(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  let unit = 0;
  for (; bytes >= 1024 && unit < units.length - 1; unit++) bytes /= 1024;
  return `${bytes.toFixed(unit > 0 ? 1 : 0)} ${units[unit]}`;
}

const speed = bytesPerSecond => `${size(bytesPerSecond)}/s`;
const number = n => n.toLocaleString("en");
const count = (n, one, many = `${one}s`) => `${number(n)} ${n === 1 ? one : many}`;
