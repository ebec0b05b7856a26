// The buttons and lists that the panels share. Buttons say what they do in data attributes, which main.js acts on.

const moreRows = 200; // that one press adds to a list

const goTo = (vertex, text = vertex.name) => el("button", {class: "go", "data-vertex": vertex.index}, text);
const goToHost = (fabric, name) => fabric.hostByName.has(name) ? goTo(fabric.hostByName.get(name)) : name;
const goToLink = (link, text = joined(link.ends.map(end => piece(endName(end))), " – ")) => el("button", {class: "go", "data-link": link.index}, text);
const changeButton = (text, request) => el("button", {"data-changes": "", "data-change": JSON.stringify(request)}, text);
const nodeButton = (vertex, action, text = action) => changeButton(text, {op: "node-fault", node: vertex.id, action: action.toLowerCase()});
const ruleButton = rule => el("button", {"data-changes": "", "data-rule": rule}, "Rule…");
const limitButton = (text, list, rows) => el("button", {class: "go", "data-list": list, value: rows}, text);
const stateOf = thing => span(tone(thing.state), thing.state);
const heading = text => el("h3", {tabindex: -1}, text);
const title = text => el("div", {class: "title"}, heading(text), el("button", {class: "go", "data-overview": ""}, "Overview"));

// cableButton restores the node if that is what keeps the cable down.
function cableButton(link, suffix = "") {
  if (link.heldBy) return Object.assign(nodeButton(link.heldBy, "Restore", "Restore node"), {title: printable(link.pulledBy)});
  const up = link.state === "PULLED";
  return changeButton((up ? "Restore" : "Pull") + suffix, {op: "link", port: portID(link.ends[0]), up});
}

// trafficOf gives a link's rate, or its state if it carries nothing.
const trafficOf = (link, rate = link.rate) => link.state === "ACTIVE" && rate > 0 ? span("busy", speed(rate)) : stateOf(link);

// rowsOf shows the first rows of a list, and a button for the rest. The row with the focus stays when others overtake it.
function rowsOf(view, name, things, row, first) {
  const limit = view.limits.get(name) ?? first;
  const focused = document.activeElement?.closest(`[data-rows="${name}"] tr`)?.dataset.key;
  const shown = things.filter((thing, i) => i < limit || focused === `${thing.index}`);
  const rest = things.length - shown.length;
  return el("div", {"data-rows": name}, table(shown.map(row)),
    rest > 0 ? limitButton(`and ${number(rest)} more`, name, limit + moreRows) : shown.length > first && limitButton("Show fewer", name, first));
}
