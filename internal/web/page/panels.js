// The tables beside the graph. Buttons say what they do in data attributes, which main.js acts on.

const listed = 12; // rows of each list in the overview

const goTo = (vertex, text = vertex.name) => el("button", {class: "go", "data-vertex": vertex.index}, text);
const goToLink = (link, text = linkName(link)) => el("button", {class: "go", "data-link": link.index}, text);
const goToHost = (fabric, name) => fabric.hostByName.has(name) ? goTo(fabric.hostByName.get(name)) : name;
const changeButton = (text, request) => el("button", {"data-change": JSON.stringify(request)}, text);
const ruleButton = rule => el("button", {"data-rule": rule}, "Rule…");
const stateOf = thing => span(tone(thing.state), thing.state);
const portID = end => `${end.vertex.id}:${end.port}`;
const title = text => el("div", {class: "title"}, el("h3", {}, text), el("button", {class: "go", "data-overview": ""}, "Overview"));

function cableButton(link, suffix = "") {
  const up = link.state === "PULLED";
  return changeButton((up ? "Restore" : "Pull") + suffix, {op: "link", port: portID(link.ends[0]), up});
}

function totalsPanel(fabric) {
  const total = (name, value, className = "") => el("div", {}, el("dt", {}, name), el("dd", {class: className}, value));
  return [
    total("Payload", speed(fabric.rate), fabric.rate > 0 ? "busy" : ""),
    total("Delivered", size(fabric.bytes)),
    total("Programs", number(fabric.programs.length)),
    total("Active links", `${number(fabric.links.length - fabric.inactive.length)} of ${number(fabric.links.length)}`, fabric.inactive.length > 0 ? "bad" : ""),
  ];
}

function overviewPanel(fabric) {
  const list = (name, things, row) => things.length > 0 &&
    block(name, table([], things.slice(0, listed).map(row)), things.length > listed && note(`and ${number(things.length - listed)} more`));
  return [
    el("div", {}, el("h3", {}, "Overview"), note("Click a node or a link. Drag to pan, scroll to zoom.")),
    list("Programs", fabric.programs, p => [p.name, span("faint", `pid ${p.pid}`), goToHost(fabric, p.node)]) ||
      block("Programs", note("None. Start one with softib run.")),
    list("Busiest links", fabric.busy, link => [goToLink(link), speed(link.rate)]),
    list("Links that are not active", fabric.inactive, link => [goToLink(link), stateOf(link), cableButton(link)]),
  ];
}

function linkPanel(link, detail) {
  const [a, b] = link.ends;
  return [
    el("div", {}, title("Link"), el("p", {}, stateOf(link), detail && span("faint", ` · ${detail.ports[a.port - 1].rate}`)),
      el("div", {class: "buttons"}, cableButton(link, " cable"), ruleButton(`drop,node=${a.vertex.id},port=${a.port},rate=0.05`))),
    ...[a, b].map((end, side) => block("From", goTo(end.vertex, endName(end)), table([], [
      ["Sending", speed(link.rates[side])],
      ["Sent", size(link.counters[side].sent_bytes)],
      ["Packets discarded", number(link.counters[side].discards)],
      ["Times down", number(link.counters[side].downed)],
    ]))),
  ];
}

function vertexPanel(fabric, vertex, detail) {
  const first = detail?.ports[0];
  const facts = [vertex.kind, !isHost(vertex) && vertex.id, first?.lid && `LID ${first.lid}`, first?.address].filter(Boolean);
  const actions = vertex.fault ? ["Restore"] : ["Freeze", "Isolate", "Crash"];
  return [
    el("div", {}, title(vertex.name), vertex.description !== vertex.name && note(vertex.description),
      el("p", {class: "faint"}, facts.join(" · "), vertex.fault && span("bad", ` · ${vertex.fault}`)),
      isHost(vertex) && el("div", {class: "buttons"},
        actions.map(action => changeButton(action, {op: "node-fault", node: vertex.id, action: action.toLowerCase()})),
        ruleButton(`drop,node=${vertex.id},rate=0.05`))),
    block("Cables", cablesTable(vertex, detail)),
    ...isHost(vertex) ? hostBlocks(fabric, vertex, detail?.qps ?? []) : [],
  ];
}

function cablesTable(vertex, detail) {
  const rows = vertex.links.flatMap(link => link.ends.flatMap((end, side) => end.vertex !== vertex ? [] : [[
    `${end.port}`,
    goToLink(link, endName(link.ends[1 - side])),
    link.state === "ACTIVE" && link.rate > 0 ? span("busy", speed(link.rate)) : stateOf(link),
    span("faint", detail?.ports[end.port - 1].rate),
    cableButton(link),
  ]]));
  return rows.length > 0 ? table(["Port", "To", "State", "Cable", ""], rows.sort((a, b) => a[0] - b[0])) : note("None.");
}

function hostBlocks(fabric, host, qps) {
  const {totals} = host;
  const programs = host.programs.map(program => {
    const rows = qps.filter(qp => qp.pid === program.pid).map(qp =>
      [el("code", {}, qp.number), qp.service, stateOf(qp), qp.peer && [goToHost(fabric, qp.peer), " ", el("code", {}, qp.peer_qp)]]);
    return el("div", {}, el("p", {}, el("b", {}, program.name), span("faint", ` pid ${program.pid}`)),
      rows.length > 0 && table(["QP", "Type", "State", "Peer"], rows));
  });
  return [
    block("Programs", programs.length > 0 ? programs : note("None."),
      qps.length > 0 && totals?.objects.qp > qps.length && note(`and ${count(totals.objects.qp - qps.length, "more QP")}`)),
    totals && block("Adapter", table([], [
      ["Objects", ["qp", "cq", "mr"].map(kind => count(totals.objects[kind], kind.toUpperCase())).join(", ")],
      ["Retransmissions", number(totals.retransmits)],
      ["ACK timeouts", number(totals.timeouts)],
      ["RNR NAKs received", number(totals.rnr_naks)],
    ])),
  ];
}

function rulesPanel(fabric) {
  return [fabric.rules.length === 0 ? note("None.") : table([], fabric.rules.map(rule => [
    el("code", {}, rule.rule),
    span("faint", `fired\u00a0${number(rule.fired)}`),
    changeButton("Remove", {op: "clear-faults", fault: rule.id}),
  ]))];
}

function whyPanel(fabric) {
  if (fabric.why.length === 0) return [note("Nothing has been refused, and nothing has failed.")];
  const tones = {completion: "bad", event: "bad", warning: "warn", drop: "warn"};
  return [table([], fabric.why.map(entry => [
    span("faint", new Date(entry.time).toTimeString().slice(0, 8)),
    span(tones[entry.kind] ?? "faint", entry.kind),
    entry.node && goToHost(fabric, entry.node),
    [
      span("faint", [entry.program && `${entry.program}, pid ${entry.pid}`, entry.qp && `qp 0x${entry.qp.toString(16)}`].filter(Boolean).join(", ")),
      (entry.program || entry.qp) && span("faint", ":"),
      ` ${entry.text}`,
      entry.count > 1 && span("faint", ` (${number(entry.count)} times)`),
    ],
  ]))];
}
