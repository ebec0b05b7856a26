// Brings the page up to date in place, so that a refresh loses no click, focus or selected text.

// An element is kept only for one with the same data attributes, so a button never comes to mean something else.
const identity = node => node.nodeName + JSON.stringify(node.dataset ?? "");

function patch(parent, children) {
  const spare = Map.groupBy(parent.childNodes, identity);
  const wanted = children.filter(Boolean).map(fresh => {
    const old = spare.get(identity(fresh))?.shift();
    if (old && !old.isEqualNode(fresh)) patchNode(old, fresh);
    return old ?? fresh;
  });
  for (const extra of [...spare.values()].flat()) extra.remove();
  wanted.forEach((node, i) => {
    if (parent.childNodes[i] !== node) parent.insertBefore(node, parent.childNodes[i] ?? null);
  });
}

function patchNode(old, fresh) {
  if (old instanceof Text) {
    old.data = fresh.data;
    return;
  }
  for (const name of old.getAttributeNames().filter(name => !fresh.hasAttribute(name))) old.removeAttribute(name);
  for (const {name, value} of fresh.attributes) old.setAttribute(name, value);
  patch(old, [...fresh.childNodes]);
}

// keepFocus runs an update. If that takes away the focused button, the focus goes to the one in its place, or else
// to the heading or the field of its section.
function keepFocus(update) {
  const focused = document.activeElement, section = focused?.closest("section");
  if (!section) return update();
  const like = focused.dataset.change ? "button[data-change]:enabled" : "button.go";
  const places = [];
  for (let parent = focused.parentElement; parent && parent !== section && section.contains(parent); parent = parent.parentElement) {
    places.push({parent, index: [...parent.querySelectorAll(like)].indexOf(focused)});
  }
  update();
  if (document.activeElement === focused && !focused.disabled) return;
  const successors = places.filter(({parent}) => parent.isConnected).map(({parent, index}) => {
    const buttons = parent.querySelectorAll(like);
    return buttons[Math.min(index, buttons.length - 1)];
  });
  const candidates = [focused, ...successors, section.querySelector("h3, input"), section];
  candidates.find(element => element?.isConnected && !element.disabled).focus({preventScroll: true});
}
