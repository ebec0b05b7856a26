// The parts of the page that do not depend on the selection.

function shapeText({name, shape, hosts, vertices}) {
  return joined([
    `fabric ${name}`, shape.topology.split("/").at(-1), shape.link_layer === "roce" ? "RoCE" : "InfiniBand",
    count(hosts.length, "host"), count(vertices.filter(v => v.kind === "switch").length, "switch", "switches"),
    shape.slowdown && `slowdown ${number(shape.slowdown)}`,
  ].filter(Boolean).map(part => piece(part)), " · ");
}

function totalsPanel(fabric) {
  const total = (name, value, className = "") =>
    el("div", {}, el("dt", {}, name), fabric.isLive ? el("dd", {class: className}, value) : el("dd", {class: "faint"}, "–"));
  return [
    total("Payload", speed(fabric.rate), fabric.rate > 0 ? "busy" : ""),
    total("Delivered", size(fabric.bytes)),
    total("Programs", number(fabric.programs.length)),
    total("Active links", `${number(fabric.links.length - fabric.inactive.length)} of ${number(fabric.links.length)}`, fabric.inactive.length > 0 ? "bad" : ""),
  ];
}

function rulesPanel(fabric) {
  return [fabric.rules.length === 0 ? note("None.") : table(fabric.rules.map(rule => ({key: rule.id, cells: [
    [el("code", {}, rule.rule.split(/(?<=[,+])/).map(part => piece(part))), " ", piece(`fired ${number(rule.fired)}`, "faint")],
    changeButton("Remove", {op: "clear-faults", fault: rule.id}),
  ]})))];
}

function whyPanel(fabric) {
  if (fabric.why.length === 0) return [note("Nothing has been refused, and nothing has failed.")];
  const tones = {completion: "bad", event: "bad", warning: "warn", drop: "warn"};
  return [table(fabric.why.map(entry => {
    const who = [entry.program && `${entry.program}, pid ${entry.pid}`, entry.qp && `qp 0x${entry.qp.toString(16)}`].filter(Boolean).join(", ");
    return {key: `${entry.node} ${who} ${entry.text}`, cells: [
      span("faint", clockTime(entry.time)),
      span(tones[entry.kind] ?? "faint", entry.kind),
      joined([
        entry.node && goToHost(fabric, entry.node), who && span("faint", `${who}:`), entry.text,
        entry.count > 1 && piece(`(${number(entry.count)} times)`, "faint"),
      ], " "),
    ]};
  }), {wide: 2})];
}
