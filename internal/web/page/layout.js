// Where things go: hosts at the bottom in blocks, and switches above them in tiers.
// It gives each vertex x and y, each link a list of points, and the fabric the y of its lowest hosts.

const cell = 100; // the room for one host
const byName = new Intl.Collator("en", {numeric: true}).compare;
const isHost = vertex => vertex.kind === "host";

function layOut(fabric) {
  const tiers = findTiers(fabric.vertices.filter(v => !isHost(v)));
  const {width, rows, centres} = placeHosts(fabric.hosts, tiers.flat());
  const reach = Math.max(width, ...tiers.map(tier => tier.length * cell));
  const overBlocks = tiers[0]?.every(v => centres.has(v)), lowest = overBlocks && tiers.length > 1 ? 0.1 : 0.8;
  const gap = Math.max(1.6 * cell, Math.min(0.35 * reach, (0.46 * reach - rows * cell) / Math.max(1, tiers.length - 1 + lowest)));
  tiers.forEach((tier, level) => {
    const middle = new Map(tier.map(v => [v, mean(neighbours(v).filter(n => n.x !== undefined).map(n => n.x))]));
    tier.sort((a, b) => middle.get(a) - middle.get(b) || byName(a.name, b.name));
    tier.forEach((v, i) => {
      v.x = (width - reach) / 2 + (i + 0.5) * reach / tier.length;
      v.y = -Math.max(1.5 * cell, gap * lowest) - level * gap;
      v.room = reach / tier.length;
      if (overBlocks && level === 0) Object.assign(v, centres.get(v));
    });
  });
  fabric.bottom = (rows - 1) * cell;
  routeLinks(fabric.links, gap);
}

const mean = values => Math.round(sum(values) / Math.max(1, values.length));

// findTiers returns the leaves, then the switches one hop from them, and so on. A switch with
// hosts is no leaf if it is cabled to a leaf with more: spines often have an adapter or two.
function findTiers(switches) {
  const hostCount = new Map(switches.map(v => [v, neighbours(v).filter(isHost).length]));
  const placed = new Set();
  for (const v of [...switches].sort((a, b) => hostCount.get(b) - hostCount.get(a))) {
    if (hostCount.get(v) > 0 && !neighbours(v).some(n => placed.has(n))) placed.add(v);
  }
  const tiers = [];
  for (let tier = [...placed]; placed.size < switches.length || tier.length > 0;) {
    if (tier.length === 0) tier = [switches.find(v => !placed.has(v))];
    tier.forEach(v => placed.add(v));
    tiers.push(tier.sort((a, b) => byName(a.name, b.name)));
    tier = [...new Set(tier.flatMap(neighbours))].filter(v => !isHost(v) && !placed.has(v));
  }
  return tiers;
}

// placeHosts makes a block of each switch's hosts, with as many rows as keep the whole from being a thin line.
function placeHosts(hosts, switches) {
  const blocks = new Map([...switches, undefined].map(v => [v, []]));
  for (const host of hosts) blocks.get(neighbours(host).find(n => !isHost(n))).push(host);
  const filled = [...blocks].filter(([, members]) => members.length > 0);
  const columnsWith = rows => sum(filled.map(([, members]) => Math.ceil(members.length / rows)));
  let rows = 1;
  while (columnsWith(rows) > Math.max(filled.length, 16, 8 * rows, 2.5 * Math.sqrt(hosts.length))) rows++;

  const centres = new Map();
  let left = 0;
  for (const [above, members] of filled) {
    members.sort((a, b) => byName(a.name, b.name)).forEach((host, i) => {
      const row = i % rows, x = left + (Math.floor(i / rows) + 0.5) * cell;
      // Each cable of a column runs down a lane of its own, beside the hosts above.
      Object.assign(host, {x, y: row * cell, room: cell, lane: row > 0 ? x - cell * (0.3 + 0.22 * row / rows) : undefined});
    });
    const width = Math.ceil(members.length / rows) * cell;
    centres.set(above, {x: left + width / 2, room: width});
    left += width + 0.2 * cell;
  }
  return {width: Math.max(cell, left - 0.2 * cell), rows, centres};
}

function routeLinks(links, gap) {
  const bundles = new Map();
  for (const link of links) {
    const key = link.ends.map(end => end.vertex.index).sort().join();
    if (!bundles.has(key)) bundles.set(key, []);
    bundles.get(key).push(link);
  }
  const approach = v => v.lane === undefined ? [[v.x, v.y]] : [[v.x, v.y], [v.lane, v.y], [v.lane, -0.4 * cell]];
  for (const bundle of bundles.values()) {
    bundle.forEach((link, i) => {
      const [from, to] = link.ends.map(end => approach(end.vertex));
      const [[ax, ay], [bx, by]] = [from.at(-1), to.at(-1)];
      const apart = 0.12 * cell * (i - (bundle.length - 1) / 2), length = Math.hypot(bx - ax, by - ay);
      let bend = [];
      if (ay === by) bend = [[(ax + bx) / 2, ay - Math.min(0.4 * gap, 0.6 * cell + 0.1 * length) + apart]];
      else if (bundle.length > 1) bend = [[(ax + bx) / 2 + apart * (ay - by) / length, (ay + by) / 2 + apart * (bx - ax) / length]];
      link.points = [...from, ...bend, ...to.reverse()];
    });
  }
}
