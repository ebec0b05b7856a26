// The selection is {vertex}, {vertex, qp}, {link} or {query, matches}, or {} for the overview. The page's address
// holds it by name, so it outlasts a reload, and a restart of the fabric.

function addressOf({vertex, qp, link, query}) {
  const parts = Object.entries({node: vertex?.id, qp, link: link && portID(link.ends[0]), find: query});
  return `#${new URLSearchParams(parts.filter(([, value]) => value !== undefined))}`;
}

function selectionAt(fabric, address) {
  const {node, qp, link: port, find: query} = Object.fromEntries(new URLSearchParams(address.slice(1)));
  if (query !== undefined) return {query, matches: search(fabric, query)};
  const vertex = fabric.vertices.find(v => v.id === node);
  if (vertex) return {vertex, qp};
  return {link: port && fabric.links.find(link => link.ends.some(end => portID(end) === port))};
}
