// The panel for a fabric with nothing selected. What is wrong comes first.

function overviewPanel(view) {
  const {fabric} = view;
  const list = (name, things, cells, first = 6) => things.length > 0 &&
    block(name, rowsOf(view, name, things, thing => ({key: thing.index ?? `${thing.node} ${thing.pid}`, cells: cells(thing)}), first));
  const withMark = mark => link => [goToLink(link), markPiece(mark(link))];
  return [
    el("div", {}, heading("Overview"), note("Click a node or a link. Drag to pan, scroll to zoom.")),
    list("Node faults", fabric.faulty, vertex => [goTo(vertex), span("bad", vertex.fault), nodeButton(vertex, "Restore")]),
    list("Links that are not active", fabric.inactive, link => [goToLink(link), stateOf(link), cableButton(link)]),
    list("Congested links", fabric.congested, withMark(congestionMark)),
    list("Links with errors", fabric.erring, withMark(errorMark)),
    list("Slow links", fabric.slow, withMark(slowMark)),
    list("Programs", fabric.programs, p => [[piece(p.name), " on ", goToHost(fabric, p.node)], span("faint", `pid ${p.pid}`)]) ||
      block("Programs", note("None. Start one with softib run.")),
    list("Busiest links", fabric.busy, link => [goToLink(link), speed(link.rate)], 12),
  ];
}
