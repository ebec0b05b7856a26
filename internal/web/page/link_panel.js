// The panel of a selected link.

function linkPanel({fabric, detail}, link) {
  const [a] = link.ends;
  return [
    el("div", {}, title("Link"), el("p", {}, joined(link.ends.map(end => goTo(end.vertex, endName(end))), " – ")),
      el("p", {}, stateOf(link), detail && span("faint", ` · ${detail.ports[a.port - 1].rate}`)),
      link.pulledBy && note(`Pulled by a fault: ${link.pulledBy}.`),
      marksOf(link).map(mark => el("p", {}, markPiece(mark), " ", span("faint", mark.meaning))),
      el("div", {class: "buttons"}, cableButton(link, " cable"), ruleButton(`drop,node=${a.vertex.id},port=${a.port},rate=0.05`))),
    block("The last minute", historyChart(fabric, link)),
    ...link.ends.map((_, side) => endBlock(fabric, link, side)),
  ];
}

const directionLooks = ["busy", "dashed"];

function endBlock(fabric, link, side) {
  const counters = link.counters[side], rate = link.rates[side];
  const now = text => fabric.isLive ? text : "–";
  return el("div", {}, el("p", {}, span(`line ${directionLooks[side]}`), el("b", {}, `From ${endName(link.ends[side])}`)), table([
    ["Sending", now([speed(rate), link.capacity && span("faint", ` · ${percent(rate / link.capacity)} of the link`)])],
    ["Sent", size(counters.sent_bytes)],
    link.capacity && ["Waiting for credits", now(`${percent(link.waits[side])} of the time`)],
    link.capacity && ["Queued", now(size(counters.queued_bytes))],
    ["Packets discarded", number(counters.discards)],
    ["Times down", number(counters.downed)],
    counters.xmit_wait > 0 && [el("code", {}, "port_xmit_wait"), number(counters.xmit_wait)],
    ...link.errors[side].map(([name, n]) => [el("code", {}, name), span(errorMark(link).colour, number(n))]),
  ]));
}

// historyChart draws each direction's rate as steps, with a gap where the page had no answer.
function historyChart({history, time}, link) {
  const rateIn = (period, side) => period.rates.get(link)?.[side] ?? 0;
  const peak = Math.max(0, ...history.flatMap(period => [rateIn(period, 0), rateIn(period, 1)]));
  const x = moment => Math.max(0, 100 - 100 * (time - moment) / historyLength).toFixed(2);
  const steps = side => history.map((period, i) => {
    const y = (100 - 90 * rateIn(period, side) / (peak || 1)).toFixed(1);
    return `${history[i - 1]?.to === period.from ? "L" : "M"}${x(period.from)},${y}H${x(period.to)}`;
  }).join("");
  return [
    svg("svg", {class: "chart", viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": "The rate in each direction"},
      directionLooks.map((look, side) => svg("path", {class: look, d: steps(side)}))),
    el("p", {class: "spread faint"}, piece("60 s ago"), piece(`peak ${speed(peak)}`), piece(clockTime(time))),
  ];
}
