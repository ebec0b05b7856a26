// The fabric as the page knows it: the graph, and the latest sample laid over it.

const unusedEnd = {sent_bytes: 0, discards: 0, downed: 0};

class Fabric {
  constructor(graph) {
    this.vertices = graph.vertices.map((v, index) => ({...v, index, links: [], programs: []}));
    this.links = graph.links.map((ends, index) => {
      const link = {index, ends: ends.map(({vertex, port}) => ({vertex: this.vertices[vertex], port}))};
      for (const vertex of new Set(link.ends.map(end => end.vertex))) vertex.links.push(link);
      return Object.assign(link, {state: "ACTIVE", counters: [unusedEnd, unusedEnd], rates: [0, 0], rate: 0});
    });
    this.hosts = this.vertices.filter(v => v.kind === "host");
    this.hostByName = new Map(this.hosts.map(host => [host.name, host]));
    this.sampled = [];
    this.rate = 0;
  }

  update({sample, faults}) {
    const seconds = (Date.parse(sample.time) - this.time) / 1000;
    // A sample just after a click comes too soon to give steady rates.
    const measure = !(seconds < 0.5);
    const rate = (was, is) => seconds > 0 ? (is - was) / seconds : 0;

    for (const link of this.sampled) link.state = "ACTIVE";
    this.sampled = (sample.links ?? []).map(({link: index, state, ends}) => {
      const link = Object.assign(this.links[index], {state});
      if (measure) {
        link.rates = ends.map((end, side) => rate(link.counters[side].sent_bytes, end.sent_bytes));
        link.rate = link.rates[0] + link.rates[1];
        link.counters = ends;
      }
      return link;
    });
    if (measure) Object.assign(this, {rate: rate(this.bytes, sample.bytes), bytes: sample.bytes, time: Date.parse(sample.time)});

    for (const host of this.hosts) Object.assign(host, {programs: [], fault: sample.faulty[host.index]});
    for (const program of sample.programs) this.hostByName.get(program.node)?.programs.push(program);
    for (const totals of sample.hosts ?? []) this.vertices[totals.vertex].totals = totals;
    this.programs = sample.programs;
    this.why = (sample.why ?? []).reverse();
    this.rules = faults.rules ?? [];
    this.inactive = this.sampled.filter(link => link.state !== "ACTIVE");
    this.busy = this.sampled.filter(link => link.state === "ACTIVE" && link.rate > 0).sort((a, b) => b.rate - a.rate);
  }

  find(text) {
    const wanted = text.trim().toLowerCase();
    const words = v => [v.name, v.id, v.description].map(word => word.toLowerCase());
    return this.vertices.find(v => words(v).includes(wanted)) ?? this.vertices.find(v => words(v).some(word => word.includes(wanted)));
  }
}

const isLink = thing => Boolean(thing?.ends);
const endName = end => `${end.vertex.name}:${end.port}`;
const linkName = link => link.ends.map(endName).join(" – ");
const neighbours = vertex => vertex.links.map(({ends: [a, b]}) => a.vertex === vertex ? b.vertex : a.vertex);

// tone names the colour of a link's or a queue pair's state.
const tone = state => ({ACTIVE: "good", RTS: "good", RTR: "good", PULLED: "bad", DOWN: "bad", ERR: "bad", SQE: "bad"})[state] ?? "warn";
