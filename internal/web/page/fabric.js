// The fabric as the page knows it: the graph, and the latest sample laid over it.

const historyLength = 60000; // milliseconds
const steadyInterval = 500; // a sample that comes sooner after the last, as after a click, gives no rates

const zeroCounters = {sent_bytes: 0, discards: 0, downed: 0, xmit_wait: 0, waited_ns: 0, queued_bytes: 0};
const noRates = {rates: [0, 0], rate: 0, waits: [0, 0], queues: [0, 0]};
const unusedLink = {
  state: "ACTIVE", counters: [zeroCounters, zeroCounters], errors: [[], []], errorCount: 0,
  slow: undefined, pulledBy: undefined, heldBy: undefined, capacity: undefined,
};

class Fabric {
  constructor({instance, fabric: name, shape, graph}) {
    Object.assign(this, {instance, name, shape, sampled: [], history: [], rate: 0});
    this.vertices = graph.vertices.map((v, index) => ({adapters: [], ...v, index, links: [], programs: []}));
    this.links = graph.links.map((ends, index) => {
      const link = {index, ends: ends.map(({vertex, port}) => ({vertex: this.vertices[vertex], port})), ...unusedLink, ...noRates};
      for (const vertex of new Set(link.ends.map(end => end.vertex))) vertex.links.push(link);
      return link;
    });
    this.hosts = this.vertices.filter(isHost);
    this.hostByName = new Map(this.hosts.map(host => [host.name, host]));
  }

  update({sample, faults}) {
    Object.assign(this, {isLive: true, time: Date.parse(sample.time), bytes: sample.bytes, programs: sample.programs});
    for (const link of this.sampled) Object.assign(link, unusedLink);
    this.sampled = (sample.links ?? []).map(link => this.updateLink(link));
    if (!this.measured || Math.abs(this.time - this.measured.time) >= steadyInterval) this.measure();

    for (const vertex of this.vertices) Object.assign(vertex, {programs: [], fault: sample.faulty[vertex.index]});
    for (const program of sample.programs) this.hostByName.get(program.node)?.programs.push(program);
    for (const totals of sample.hosts ?? []) this.vertices[totals.vertex].totals = totals;
    this.why = (sample.why ?? []).reverse();
    this.rules = faults.rules ?? [];
    this.classify();
  }

  updateLink({link: index, state, ends, errors = [{}, {}], slow, pulled_by: pulledBy, held_by: heldBy, capacity}) {
    // A link that has gone down has a count of its own, and is no sign of a poor cable.
    const counted = errors.map(byName => Object.entries(byName ?? {}).filter(([name]) => name !== "link_downed"));
    return Object.assign(this.links[index], {
      state, slow, pulledBy, capacity, heldBy: this.vertices[heldBy], counters: ends.map(end => ({...zeroCounters, ...end})),
      errors: counted, errorCount: sum(counted.flat().map(([, n]) => n)),
    });
  }

  // measure turns counters into rates, against the sample that was measured before.
  measure() {
    const {time, bytes, measured: before} = this;
    this.measured = {time, bytes, links: new Map(this.sampled.map(link => [link, {counters: link.counters, errorCount: link.errorCount}]))};
    if (!before || time < before.time) return;
    const seconds = (time - before.time) / 1000, rates = new Map();
    this.rate = (bytes - before.bytes) / seconds;
    for (const link of this.sampled) {
      const was = before.links.get(link) ?? unusedLink;
      const perSecond = name => link.counters.map((end, side) => (end[name] - was.counters[side][name]) / seconds);
      link.rates = perSecond("sent_bytes");
      link.rate = sum(link.rates);
      link.waits = perSecond("waited_ns").map(ns => ns / 1e9);
      link.queues = link.counters.map((end, side) => Math.min(end.queued_bytes, was.counters[side].queued_bytes)); // those that last
      if (link.errorCount > was.errorCount) link.erredAt = time;
      link.isErring = time - link.erredAt < risingTime;
      if (link.rate > 0) rates.set(link, link.rates);
    }
    this.history = [...this.history.filter(period => period.to > time - historyLength), {from: before.time, to: time, rates}];
  }

  // suspend forgets the rates, which are true only of a fabric that answers.
  suspend() {
    Object.assign(this, {isLive: false, measured: undefined, rate: 0});
    for (const link of this.sampled) Object.assign(link, noRates, {isErring: false});
    this.classify();
  }

  // classify makes the lists of the overview, each with the worst or the busiest first.
  classify() {
    const links = (isIn, weight) => this.sampled.filter(isIn).sort((a, b) => weight(b) - weight(a));
    this.faulty = this.vertices.filter(vertex => vertex.fault);
    this.inactive = links(link => link.state !== "ACTIVE", link => link.heldBy ? 0 : tone(link.state) === "bad" ? 2 : 1);
    this.busy = links(link => link.state === "ACTIVE" && link.rate > 0, link => link.rate);
    this.congested = links(link => isCongested(link), link => isBottleneck(link) ? 2 : longestWait(link));
    this.erring = links(link => link.errorCount > 0, link => link.isErring ? link.errorCount : -1 / link.errorCount);
    this.slow = links(link => link.slow, () => 0);
  }
}

const isLink = thing => Boolean(thing?.ends);
const endName = end => `${end.vertex.name}:${end.port}`;
const portID = end => `${end.vertex.id}:${end.port}`;
const linkName = link => link.ends.map(endName).join(" – ");
const neighbours = vertex => vertex.links.map(({ends: [a, b]}) => a.vertex === vertex ? b.vertex : a.vertex);

// tone names the colour of a link's or a queue pair's state.
const tone = state => ({ACTIVE: "good", RTS: "good", RTR: "good", PULLED: "bad", DOWN: "bad", ERR: "bad", SQE: "bad"})[state] ?? "warn";
