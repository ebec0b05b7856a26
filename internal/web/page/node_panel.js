// The panel of a selected host, switch or router.

const firstQPs = 200;

function nodePanel(view, vertex) {
  const {detail} = view, first = vertex.adapters.length > 1 ? undefined : detail?.ports[0];
  const facts = [vertex.kind, isHost(vertex) ? count(vertex.adapters.length, "adapter") : vertex.id, ...addressesOf(first)];
  const actions = vertex.fault ? ["Restore"] : ["Freeze", "Isolate", "Crash"];
  return [
    el("div", {}, title(vertex.name), !isHost(vertex) && vertex.description !== vertex.name && note(vertex.description),
      note(joined([...facts.map(fact => piece(fact)), vertex.fault && piece(vertex.fault, "bad")], " · ")),
      el("div", {class: "buttons"}, actions.map(action => nodeButton(vertex, action)), ruleButton(`drop,node=${vertex.id},rate=0.05`))),
    block("Cables", cablesTable(vertex, detail)),
    isHost(vertex) && programsBlock(view, vertex),
    isHost(vertex) && block("Adapters", adaptersTable(vertex, detail)),
    vertex.totals && block("Totals", totalsTable(vertex.totals)),
  ];
}

const addressesOf = port => [port?.lid && `LID ${port.lid}`, port?.address].filter(Boolean);

function cablesTable(vertex, detail) {
  const rows = vertex.links.flatMap(link => link.ends.flatMap((end, side) => end.vertex !== vertex ? [] : [{key: end.port, cells: [
    `${end.port}`,
    joined([goToLink(link, endName(link.ends[1 - side])), !link.slow && piece(detail?.ports[end.port - 1].rate, "faint"), ...marksOf(link).map(markPiece)], " "),
    trafficOf(link),
    cableButton(link),
  ]}]));
  return rows.length > 0 ? table(rows.sort((a, b) => a.key - b.key), {headings: ["Port", "To", "State", ""], wide: 1}) : note("None.");
}

function adaptersTable(host, detail) {
  let earlier = 0;
  return table(host.adapters.map(adapter => {
    const ports = adapter.port_guids.map(() => ++earlier);
    return [[
      el("p", {class: "spread"}, el("b", {}, adapter.name), el("code", {}, adapter.guid)),
      note(adapter.description),
      ports.map(port => note(joined([`port ${port}`, ...addressesOf(detail?.ports[port - 1])].map(fact => piece(fact)), " · "))),
    ]];
  }));
}

function programsBlock({fabric, detail, limits}, host) {
  const qps = detail?.qps ?? [], qpsOf = Map.groupBy(qps, qp => qp.pid);
  const row = qp => ({key: qp.id, cells: [
    el("button", {class: "go", "data-qp": qp.id, title: "Show its route"}, el("code", {}, qp.number)), qp.service, stateOf(qp), peerOf(fabric, qp),
  ]});
  const programs = host.programs.map(({name, pid}) => el("div", {class: "program", "data-key": pid},
    el("p", {}, el("b", {}, name), " ", piece(`pid ${pid}`, "faint")),
    qpsOf.has(pid) && table(qpsOf.get(pid).map(row), {headings: ["QP", "Type", "State", "Peer"], wide: 3})));
  const limit = limits.get("qps") ?? firstQPs, rest = qps.length >= firstQPs ? host.totals.objects.qp - qps.length : 0;
  return block("Programs", programs.length > 0 ? programs : note("None."),
    rest > 0 ? limitButton(`and ${count(rest, "more QP")}`, "qps", limit + moreRows) : qps.length > firstQPs && limitButton("Show fewer", "qps", firstQPs));
}

const peerOf = (fabric, qp) => qp.peer && [goToHost(fabric, qp.peer), " ", el("code", {class: "piece"}, qp.peer_qp)];

function totalsTable(totals) {
  return table([
    ["Objects", ["qp", "cq", "mr"].map(kind => count(totals.objects[kind], kind.toUpperCase())).join(", ")],
    ["Retransmissions", number(totals.retransmits)],
    ["ACK timeouts", number(totals.timeouts)],
    ["RNR NAKs received", number(totals.rnr_naks)],
  ]);
}
