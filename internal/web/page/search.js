// Finds nodes by name, description or GUID.

const guidsOf = vertex => isHost(vertex) ? vertex.adapters.flatMap(a => [a.guid, ...a.port_guids]) : [vertex.id];
const wordsOf = vertex => [vertex.name, vertex.description, ...vertex.adapters.map(a => a.description)];

// guidDigits takes a GUID as ibstat, ibv_devinfo or ibnetdiscover writes it.
const guidDigits = text => text.replace(/^(0x|[hsr]-)/, "").replaceAll(":", "").replace(/^0+/, "");

// search returns each node that matches, with the text that did. Whole matches, if there are any, leave out the rest.
function search(fabric, query) {
  const wanted = query.trim().toLowerCase(), digits = guidDigits(wanted);
  const matches = (agrees, leastDigits) => fabric.vertices.map(vertex => {
    const word = wordsOf(vertex).find(word => agrees(word.trim().toLowerCase(), wanted));
    return {vertex, text: word ?? guidsOf(vertex).find(guid => digits.length >= leastDigits && agrees(guidDigits(guid), digits))};
  }).filter(match => match.text !== undefined);
  const whole = wanted === "" ? [] : matches((text, part) => text === part, 1);
  const found = whole.length > 0 ? whole : matches((text, part) => text.includes(part), 4);
  return found.sort((a, b) => byName(a.vertex.name, b.vertex.name));
}

function matchesPanel(view, {query, matches}) {
  if (matches.length === 0) return [el("div", {}, title("No match"), note(`No node has “${query}” in its name, GUID or description.`))];
  const row = ({vertex, text}) => ({key: vertex.index, cells: [[goTo(vertex), text !== vertex.name && note(text)], span("faint", vertex.kind)]});
  return [el("div", {}, title(count(matches.length, "match", "matches")), rowsOf(view, "matches", matches, row, 24))];
}
