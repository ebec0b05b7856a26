// The panel of a selected queue pair, with the route of its packets.

// pathsOf gives the two directions of a route in the page's own vertices and links.
function pathsOf(fabric, route) {
  return (route?.paths ?? []).map(path => {
    const hops = path.hops.map(({link: index, from: side}) => {
      const link = fabric.links[index];
      return {link, side, from: link.ends[side], to: link.ends[1 - side]};
    });
    return {from: fabric.vertices[path.from], hops, cause: path.break};
  });
}

// withLastRoute keeps the route of a queue pair that has gone: a program often exits as soon as its route breaks.
function withLastRoute(detail, before) {
  return detail?.route || !before?.route ? detail : {...detail, route: {...before.route, isGone: true}};
}

function routePanel({fabric, detail}, host, id) {
  const qp = detail?.route?.qp, paths = pathsOf(fabric, detail?.route);
  const program = host.programs.find(p => p.pid === qp?.pid);
  return [
    el("div", {}, title(`QP ${id.split("/").at(-1)}`),
      note(joined([goTo(host), piece(id.replace(/\/[^/]*$/, "")), program && piece(`${program.name}, pid ${program.pid}`)], " · ")),
      qp && el("p", {}, joined([qp.service, !detail.route.isGone && stateOf(qp), qp.peer && ["to ", peerOf(fabric, qp)]], " · ")),
      detail?.route?.isGone && el("p", {class: "bad"}, "The QP is gone. This is the route that it last had."),
      detail && !qp && el("p", {}, "The host has no such QP now."),
      qp && paths.length === 0 && el("p", {}, "It is not connected to a peer, so it has no route.")),
    ...paths.map(pathBlock),
  ];
}

function pathBlock({hops, cause}, direction) {
  const row = ({link, side, from, to}) => ({key: `${link.index} ${side}`, cells: [
    joined([goToLink(link, [piece(endName(from)), " → ", piece(endName(to))]), ...marksOf(link, [side]).map(markPiece)], " "),
    trafficOf(link, link.rates[side]),
  ]});
  return el("div", {}, el("h2", {}, span(direction === 0 ? "line route" : "line dashed route"), direction === 0 ? "Route out" : "Route back"),
    hops.length > 0 ? table(hops.map(row)) : !cause && note("It stays within the adapter."),
    cause && el("p", {class: "bad break"}, el("b", {}, "✕ It breaks here: "), `${cause}.`));
}
